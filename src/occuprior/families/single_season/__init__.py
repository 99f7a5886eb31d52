"""One species in one closed season: the family, with its kernel and its own checks."""

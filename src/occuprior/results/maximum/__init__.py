"""The maximum of the likelihood, and what it does and does not settle."""

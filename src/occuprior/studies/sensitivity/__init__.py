"""How much the priors decide a result."""

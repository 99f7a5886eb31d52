"""From the posterior of one survey to the priors of the next."""

"""The right half of a model: from linear predictors to the likelihood of each site."""

"""What the cells of a table mean: numbers, dates, covariates, sites and species."""

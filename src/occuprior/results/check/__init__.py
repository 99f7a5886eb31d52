"""Posterior predictive checks and residuals."""

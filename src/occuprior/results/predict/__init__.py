"""Predictions, effects and the states of sites."""

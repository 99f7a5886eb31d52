"""Scores of predictions, with the site as the unit."""

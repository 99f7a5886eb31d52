"""Compare the occupancy of two groups, allowing for imperfect detection."""

from occuprior.studies.corrected.comparison import compare_corrected

__all__ = ["compare_corrected"]

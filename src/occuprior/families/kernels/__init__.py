"""Compiled accelerators of families' likelihoods, and what they share."""

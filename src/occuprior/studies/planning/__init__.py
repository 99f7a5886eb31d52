"""How many sites and visits a single-season survey needs."""

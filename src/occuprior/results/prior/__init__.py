"""What the priors say, and whether the data fight them."""

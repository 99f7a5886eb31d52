"""Which model, or which prior, predicts best."""

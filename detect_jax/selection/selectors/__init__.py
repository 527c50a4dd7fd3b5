"""The selection metrics. Each prepares a `Draw` from a pool and the training data."""

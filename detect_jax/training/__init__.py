"""Training loops for generators and classifiers."""

"""Reads the weights of PyTorch networks into our Flax ports, and writes them back."""

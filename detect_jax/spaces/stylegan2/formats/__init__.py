"""Other code bases' StyleGAN2 checkpoints."""

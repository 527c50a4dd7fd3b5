"""MobileStyleGAN (Belousov, 2021), https://arxiv.org/abs/2104.04767."""

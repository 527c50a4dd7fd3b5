"""StyleGAN2 (Karras et al., 2020), written plainly: the reference for the engine's fast path."""

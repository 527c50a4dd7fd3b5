"""Pretrained encoders in JAX: DINOv2 for an image's patches, and SigLIP for images and words."""

"""Pei et al., 2017: "DeepXplore: Automated Whitebox Testing of Deep Learning Systems"."""

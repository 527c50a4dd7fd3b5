"""Mimicry. Weissl et al., 2025: "Targeted Deep Learning System Boundary Testing"."""

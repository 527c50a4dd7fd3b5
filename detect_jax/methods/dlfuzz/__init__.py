"""Guo et al., 2018: "DLFuzz: Differential Fuzzing Testing of Deep Learning Systems"."""

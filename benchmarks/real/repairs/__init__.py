"""Repairs of the models with real shortcuts, beside JTT, AFR and DFR, and their replays."""

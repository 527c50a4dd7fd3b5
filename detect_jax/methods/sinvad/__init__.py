"""SINVAD."""

"""The speed and memory of audits of photos."""

"""SpRAy."""

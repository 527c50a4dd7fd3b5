"""Models under test, with their preprocessing."""

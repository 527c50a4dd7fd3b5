"""DeepXplore."""

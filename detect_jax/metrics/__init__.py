"""Image distances and statistics."""

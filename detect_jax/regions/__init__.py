"""Parts, objects and scenes of photos, learned from patch features, and their exchange."""

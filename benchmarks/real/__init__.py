"""Real shortcuts: cues that were selected in real photos, or real things pasted into them."""

"""Real shortcuts of detectors, segmenters and regressions, and a cue among many classes."""

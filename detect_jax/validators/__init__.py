"""Input validators: whether an image is of the kind that the model was trained on."""

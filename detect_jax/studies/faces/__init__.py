"""The paper's eyeglasses study, on faces that a generator draws and SigLIP labels."""

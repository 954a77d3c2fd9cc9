"""Training of the single-frame detector."""

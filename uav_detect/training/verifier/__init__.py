"""Training and adaptation of the verifier, for both detectors."""

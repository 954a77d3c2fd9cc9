"""The learned verifier that decides which candidate tracks are flying objects."""

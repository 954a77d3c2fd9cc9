"""Sparse-coded spatial pyramid matching (sc-SPM)."""

"""Station poses and clock offsets from a reference flight."""

"""Image primitives and stream health."""

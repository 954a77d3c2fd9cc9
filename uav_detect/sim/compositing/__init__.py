"""Compositing of rendered objects into real background video."""

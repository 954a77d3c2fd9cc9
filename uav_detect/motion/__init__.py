"""Camera motion estimation."""

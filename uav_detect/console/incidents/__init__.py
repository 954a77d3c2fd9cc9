"""From camera tracks and 3D tracks to incidents."""

"""Closed-loop simulation of the collision avoidance, without and with images."""

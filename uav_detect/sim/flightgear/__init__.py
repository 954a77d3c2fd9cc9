"""Labelled imagery from FlightGear, rendered on a virtual display."""

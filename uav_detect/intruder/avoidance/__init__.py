"""Time to collision, threat assessment and escape advice."""

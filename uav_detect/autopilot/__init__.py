"""MAVLink: warnings for the pilot, the vehicle's telemetry, and escapes."""

"""JIT compilation, package paths and process settings."""

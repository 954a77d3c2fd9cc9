"""Recorded and generated sites with their true flights, for benchmarks and tests of fusion."""

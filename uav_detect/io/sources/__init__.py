"""Frame sources: files, bags, streams and devices."""

"""Memory settings that an entry point applies to its own process."""

IMPORT_GC_THRESHOLD = 50_000
"""With Python's default, garbage collection takes a sixth of the import time."""

_MMAP_THRESHOLD_BYTES = 33_000_000  # just under glibc's maximum; holds a 4K BGR frame


def reuse_freed_memory() -> None:
    """Keep glibc from returning frames to the kernel, which costs page faults on each new frame.

    Freeing a large block raises M_MMAP_THRESHOLD to its size: see mallopt(3).
    """
    bytes(_MMAP_THRESHOLD_BYTES)

"""Wire formats: bytes in, messages out, and no I/O."""

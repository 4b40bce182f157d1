"""Image decoding and encoding, preserving bit depth, channels and metadata."""

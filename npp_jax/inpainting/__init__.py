"""Hole filling by copying pixels, along lattice shifts or from matching patches."""

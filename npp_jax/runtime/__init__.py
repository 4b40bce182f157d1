"""Compilation, batching and atomic writes, which every other package may use."""

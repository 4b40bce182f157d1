"""Lattices, charts and unit cells: the maps between pixels and pattern coordinates."""

"""Cast shadows: a model of a surface's lit colors, and the matte that best explains an image."""

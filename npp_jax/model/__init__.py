"""The pattern model: a coordinate encoder, a Snake MLP, and their training.

Points are (x, y) in pixels. `uv` are pattern coordinates, in periods. Normalized points span
[-1, 1] over the frame of a chart. Standardized colors are `(colors - mean) / spread`.
"""

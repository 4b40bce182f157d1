"""Estimation of charts from an image: candidate search, alignment and ranking.

`search.search_charts` handles one feature map, and `surfaces.detect_surfaces` a whole image.
"""

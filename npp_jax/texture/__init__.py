"""Texture grouping and synthesis.

Synthesis rectifies a surface into an exemplar (`rectification`, `friezes`), quilts it into a
layout (`quilting`), and renders the layout (`rendering`). Grouping clusters a graph of
superpixels (`superpixels`, `clustering`). `generator` is the paper's learned method for both.
"""

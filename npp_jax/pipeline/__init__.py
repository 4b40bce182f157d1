"""The stages that tasks share. They load weights and pass them to the algorithm packages.

(H, W) is the shape of the input image, and (h, w) that of a working crop.
"""

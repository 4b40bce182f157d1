"""Pretrained networks as pure functions of their weights, and perceptual distances.

Images are floats in [0, 1] with channels last. `npp_jax.files.weights` reads the weights.
"""

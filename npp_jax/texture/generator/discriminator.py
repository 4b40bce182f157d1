"""The masked PatchGAN discriminator. Real and generated images get the same mask."""

import flax.linen as nn
import jax
import jax.numpy as jnp


class Discriminator(nn.Module):
    """One convolution of stride 2 for each of `widths`, then a score for each patch."""

    widths: tuple[int, ...]

    @nn.compact
    def __call__(self, images: jax.Array, masks: jax.Array) -> tuple[jax.Array, jax.Array]:
        """Score (N, H, W, C) `images` inside (N, H, W, 1) `masks`.

        Returns:
            (N, h, w, 1) scores, and their weights, which follow the masks and sum to 1.
        """
        x, weights = images * masks, masks
        for width in self.widths:
            x = nn.leaky_relu(nn.Conv(width, (4, 4), 2)(x), 0.2)
            weights = nn.avg_pool(weights, (2, 2), (2, 2), "SAME")
        return nn.Conv(1, (3, 3))(x), weights / (weights.sum() + 1e-6)


def compute_lsgan_loss(scores: jax.Array, weights: jax.Array, label: float) -> jax.Array:
    """Return the least-squares GAN loss (Mao et al., 2017). `label` is 1 for real, 0 for fake."""
    return jnp.sum(weights * (scores - label) ** 2)

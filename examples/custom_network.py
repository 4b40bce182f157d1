"""Fill a hole with a custom Flax network, loss and optimizer.

Run `python examples/custom_network.py`, which writes custom_network.png: the input, the output of
the network alone, and the finished fill.
"""

import flax.linen as nn
import numpy as np
import optax
from PIL import Image

import npp_jax as npp


class ResidualMLP(nn.Module):
    """Maps (N, D) features to (N, 3) colors."""

    width: int = 64

    @nn.compact
    def __call__(self, features):
        hidden = nn.Dense(self.width)(features)
        for _ in range(2):
            hidden += nn.Dense(self.width)(nn.gelu(nn.LayerNorm()(hidden)))
        return nn.Dense(3)(hidden)


def compute_huber_loss(predicted, target):
    return optax.huber_loss(predicted, target, delta=0.5).mean()


def run_example(size=192, step_count=400, output_path="custom_network.png"):
    y, x = np.indices((size, size))
    stripe_count = (x % 24 < 10).astype(int) + (y % 20 < 8)
    gingham = np.array([[235, 230, 220], [200, 120, 110], [160, 30, 40]])[stripe_count]
    noise = np.random.default_rng(0).normal(0, 3, gingham.shape)
    image = np.uint8(gingham * (1 - 0.3 * x / size)[..., None] + noise)
    hole = np.hypot(x - size / 2, y - size / 2) < size / 5
    damaged = image * ~hole[..., None]

    result = npp.complete(
        damaged,
        hole,
        network=ResidualMLP(),
        loss=compute_huber_loss,
        optimizer=optax.chain(optax.clip_by_global_norm(1.0), optax.adam(3e-3)),
        config=npp.override(npp.FAST, [f"fit.steps={step_count}"]),
    )
    print(result.summary())

    rendering = np.uint8(255 * result.model.render().clip(0, 1))
    Image.fromarray(np.hstack([damaged, rendering, result.image])).save(output_path)
    return np.abs(result.image / 255 - image / 255)[hole].mean()


if __name__ == "__main__":
    print(f"mean absolute error in the hole: {run_example():.3f}")

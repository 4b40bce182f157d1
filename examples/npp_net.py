"""NPP-Net from its parts: search the rings, fit every candidate under `vmap`, and fill a hole.

Run `python examples/npp_net.py`, which writes npp_net.png: the input beside the result.
"""

import jax
import jax.numpy as jnp
import numpy as np
from PIL import Image

import npp_jax as npp


def run_example(size=160, step_count=500, output_path="npp_net.png"):
    y, x = np.indices((size, size))
    points = np.float32(np.dstack([x, y]))
    is_mortar = (y % 8 < 2) | ((x + y // 8 * 10) % 20 < 2)
    image = np.float32(np.where(is_mortar[..., None], [0.8, 0.8, 0.7], [0.6, 0.25, 0.2]))
    hole = np.hypot(x - size / 2, y - size / 2) < size / 5
    held_out = (x < size / 4) & (y < size / 4)  # Known pixels that rank the candidates.
    colors, training_index = jnp.asarray(image).reshape(-1, 3), np.flatnonzero(~hole & ~held_out)
    network = npp.SnakeMLP(widths=(64, 64), channels=3)

    def fit_candidate(displacements, key):
        features = npp.encode_coordinates(points, displacements, hole.shape).reshape(size**2, -1)

        def run_step(state, step_key):
            index = jax.random.choice(step_key, training_index, (512,))
            return npp.apply_train_step(state, features[index], colors[index])

        state = npp.init_train_state(network, key, features[:1], learning_rate=0.01)
        state, _ = jax.lax.scan(run_step, state, jax.random.split(key, step_count))
        rendering = network.apply(state.weights, features).reshape(image.shape)
        return rendering, npp.compute_pixel_loss(rendering[held_out], image[held_out], "l2")

    rings = npp.search_displacements(image, ~hole)
    candidates = rings.displacements[rings.is_valid]
    renderings, errors = jax.jit(jax.vmap(fit_candidate, (0, None)))(candidates, jax.random.key(0))
    best = errors.argmin()
    print("periodicity vectors:", npp.compute_periodicity_vectors(candidates[best]).tolist())

    filled = np.where(hole[..., None], renderings[best].clip(0, 1), image)
    Image.fromarray(np.uint8(255 * np.hstack([image * ~hole[..., None], filled]))).save(output_path)
    return np.abs(filled - image)[hole].mean()


if __name__ == "__main__":
    print(f"mean absolute error in the hole: {run_example():.3f}")

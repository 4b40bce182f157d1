"""Sweep the periodicity candidates of a slanted wall and several learning rates, and plot them.

Run `python examples/sweep_candidates.py`, which needs matplotlib and writes sweep_candidates.png.
"""

import numpy as np
from matplotlib.figure import Figure

import npp_jax as npp


def run_example(size=256, step_count=200, output_path="sweep_candidates.png"):
    y, x = np.indices((size, size)) / size - 0.5
    u, v = 8 * np.array([x, y]) / (1 + 0.5 * x)  # Tiles in perspective.
    image = np.float32(0.5 + 0.4 * np.tanh(3 * (np.cos(2 * np.pi * u) + np.cos(2 * np.pi * v) + 1)))

    # A surface keeps its perspective. Its displacements are only the nearest flat lattice.
    surfaces = npp.detect(image).candidates[:3]
    candidates = {f"chart {index}": surface for index, surface in enumerate(surfaces)}
    candidates["flat lattice"] = surfaces[0].displacements
    learning_rates = [0.0002, 0.002, 0.02]
    config = npp.override(npp.FAST, [f"fit.steps={step_count}"])
    result = npp.sweep(
        image, list(candidates.values()), learning_rates=learning_rates, config=config
    )
    errors = result.errors[:, 0]  # (candidates, learning rates) for the only seed.
    best_candidate, best_rate = np.unravel_index(errors.argmin(), errors.shape)
    rendering = result.models[best_candidate][0][best_rate].render()

    figure = Figure(figsize=(12, 4), layout="constrained")
    *image_axes, error_axes = figure.subplots(1, 3)
    for axes, pixels, title in zip(image_axes, (image, rendering), ("Input", "Best"), strict=True):
        axes.imshow(pixels, cmap="gray", vmin=0, vmax=1)
        axes.set_title(title)
    error_axes.loglog(learning_rates, errors.T, "o-", label=list(candidates))
    error_axes.set(xlabel="Learning rate", ylabel="Held-out RMSE")
    error_axes.legend()
    figure.savefig(output_path)
    return dict(zip(candidates, errors.min(1).tolist(), strict=True))


if __name__ == "__main__":
    for name, error in run_example().items():
        print(f"{name}: held-out RMSE {error:.3f}")

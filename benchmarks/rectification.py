"""Usage: PYTHONPATH=tests python benchmarks/rectification.py

Prints the angle and aspect errors of `rectify_plane` on rendered floors with random cameras.
"""

import numpy as np
from camera_scenes import measure_errors, render_floor

import npp_jax

CAMERA_COUNT = 10
CLICK_STD = 1.0  # Pixels.
# (material, whether the walls are visible, whether corners are given)
CASES = [
    ("tiles", True, False),
    ("boards", True, False),
    ("gravel", True, False),
    ("tiles", False, False),
    ("motif", False, False),
    ("gravel", False, True),
]


def measure_case(material: str, has_walls: bool, has_corners: bool) -> np.ndarray:
    """Return the (CAMERA_COUNT, 2) errors in degrees and in percent."""
    rng, errors = np.random.default_rng(0), []
    for _ in range(CAMERA_COUNT):
        pitch = rng.uniform(25, 45) if has_walls else rng.uniform(45, 70)
        camera = pitch, *rng.uniform([-35, -8, 0.6], [35, 8, 1.1])
        scene = render_floor(material, *camera, shape=(600, 800), has_walls=has_walls)
        corners = scene.project_rectangle(-0.6, -0.4, 1.2, 0.8) + rng.normal(0, CLICK_STD, (4, 2))
        result = npp_jax.rectify_plane(
            scene.image, scene.mask, corners=corners if has_corners else None
        )
        # The motif has no joints, so its diagonals are as good as its axes.
        errors.append(measure_errors(scene, result.homography, 45 if material == "motif" else 90))
    return np.array(errors) * (1, 100)


def main() -> None:
    print("| Floor | Walls | Corners | Angle, median | worst | Aspect, median | worst |")
    for case in CASES:
        angles, aspects = measure_case(*case).T
        print(
            f"| {' | '.join(map(str, case))} | {np.median(angles):.2f}° | {angles.max():.2f}° "
            f"| {np.median(aspects):.1f}% | {aspects.max():.1f}% |",
            flush=True,
        )


if __name__ == "__main__":
    main()

"""Feature maps: a box of an image as a fixed-size square, which is the input of every search.

The size does not depend on the image, so each search compiles once.
"""

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import jax
import jax.numpy as jnp
import numpy as np

from npp_jax.geometry.chart import FEATURE_SIZE, compute_frame
from npp_jax.imaging.filters import blur_masked, normalize_local_contrast
from npp_jax.imaging.masks import compute_proximity_weight
from npp_jax.imaging.resampling import resize_image, resize_masked
from npp_jax.types import Array, Box

BLOCK_COUNT = 32  # Blocks along each axis of a map of local statistics.
_MIN_RETAINED_VARIANCE = 0.35  # The fraction that downsampling must preserve.


class FeatureMap(NamedTuple):
    """A box of an image, resized to a square of side S and normalized for illumination.

    S is FEATURE_SIZE, or half of it after `downsample_features`.
    """

    frame: Array  # (2, 2): the box, as in `Chart`.
    features: Array  # (S, S, 3): principal components, of about unit variance; 0 if unknown.
    known: Array  # (S, S): 1 where the features are valid.
    hole: Array  # (S, S): 1 where the pattern has to be predicted.
    weight: Array  # (S, S): importance of each known pixel; largest next to the hole.


def pool_blocks(images: Sequence[jax.Array]) -> jax.Array:
    """Average-pool C square (S, S) images to (BLOCK_COUNT, BLOCK_COUNT, C)."""
    size = len(images[0])
    rows = jnp.stack([image.reshape(BLOCK_COUNT, -1, size).mean(1) for image in images])
    return jnp.moveaxis(rows.reshape(len(images), BLOCK_COUNT, BLOCK_COUNT, -1).mean(-1), 0, -1)


def dot_channels(a: Sequence[jax.Array], b: Sequence[jax.Array]) -> jax.Array:
    """Return the pixelwise dot product of two images, each given as a sequence of channels."""
    return sum(map(jnp.multiply, a, b), jnp.zeros(()))


def _compute_orientation_features(gray: np.ndarray, known: np.ndarray) -> np.ndarray:
    """Return (H, W, 3): the band-passed gradient magnitude and double-angle orientation.

    In some woven textures, only these are periodic.
    """
    interior = cv2.erode(known, np.ones((3, 3), np.uint8))
    dy, dx = np.gradient(gray)
    magnitude = np.sqrt(dy**2 + dx**2) + 1e-6
    channels = np.dstack([magnitude, (dx**2 - dy**2) / magnitude, 2 * dx * dy / magnitude])
    fine, coarse = (blur_masked(channels, interior, sigma) for sigma in (2.0, FEATURE_SIZE / 10))
    return (fine - coarse) * known[..., None]


def extract_features(
    image: np.ndarray, known: np.ndarray, hole: np.ndarray, box: Box | None = None
) -> FeatureMap:
    """Compute the full-size feature map of a box of an image.

    Args:
        image: (H, W, C) float.
        known: (H, W) bool, True where `image` may be read.
        hole: (H, W) bool, True where the pattern has to be predicted.
        box: The rows and columns to use; by default, the whole image.
    """
    box, shape = box or np.s_[0 : known.shape[0], 0 : known.shape[1]], (FEATURE_SIZE, FEATURE_SIZE)
    resized, coverage = resize_masked(image[box], known[box], shape)
    known = (coverage > 0.6).astype(np.float32)
    hole = resize_image(hole[box], shape) > 0
    color = normalize_local_contrast(resized, known, FEATURE_SIZE / 8)
    orientation = _compute_orientation_features(color.sum(-1), known)
    samples = np.dstack([color, orientation]).reshape(FEATURE_SIZE**2, -1)
    principal_axes = np.linalg.eigh(samples[::7].T @ samples[::7])[1][:, ::-1][:, :3]
    return FeatureMap(
        frame=compute_frame(box),
        features=(samples @ principal_axes).reshape(*shape, 3),
        known=known,
        hole=hole.astype(np.float32),
        weight=compute_proximity_weight(hole) * known,
    )


def downsample_features(feature_map: FeatureMap) -> FeatureMap:
    """Blur and halve a full-size map, or return it unchanged if its pattern is too fine."""
    frame, features, known, hole, weight = map(np.asarray, feature_map)
    shape = (FEATURE_SIZE // 2, FEATURE_SIZE // 2)
    resized, coverage = resize_masked(blur_masked(features, known, 0.8), known, shape)
    if 4 * np.square(resized).sum() < _MIN_RETAINED_VARIANCE * np.square(features).sum():
        return feature_map
    return FeatureMap(
        frame, resized, coverage, resize_image(hole, shape), resize_image(weight, shape)
    )


def sharpen_features(feature_map: FeatureMap) -> FeatureMap:
    """Attenuate low frequencies, which almost any chart can explain."""
    features, known = np.asarray(feature_map.features), np.asarray(feature_map.known)
    high_pass = normalize_local_contrast(features, known, len(known) / 40)
    return feature_map._replace(features=(0.5 * features + high_pass) / 1.3)

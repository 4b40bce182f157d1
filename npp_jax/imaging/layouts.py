"""Region masks from a layout: an image that labels each region with a color or a gray level."""

from collections.abc import Sequence

import numpy as np

from npp_jax.errors import InputError
from npp_jax.imaging.masks import dilate_mask

_MAX_COLOR_DISTANCE = 100.0  # Euclidean, in 8-bit RGB. Hand-picked colors are rarely exact.


def select_layout_regions(
    layout: np.ndarray, white_level: float, keys: Sequence[int | tuple[int, ...]]
) -> list[np.ndarray]:
    """Return one (H, W) mask for each key. The masks are disjoint.

    Args:
        layout: (H, W, C) label image.
        white_level: The value of white in `layout`.
        keys: Gray levels, which must match exactly, or 8-bit RGB colors, which match approximately.

    Raises:
        InputError: A key matches no pixel.

    >>> layout = np.uint8([[[250, 9, 0], [0, 0, 255], [128, 128, 128]]]).repeat(8, 1)
    >>> [int(region.sum()) for region in select_layout_regions(layout, 255, [(255, 0, 0), 128])]
    [8, 8]
    """
    rgb = layout[..., np.arange(3) % layout.shape[2]] * np.float32(255 / white_level)
    labels = np.full(layout.shape[:2], -1)
    min_distance = np.full(layout.shape[:2], _MAX_COLOR_DISTANCE)
    for index, key in enumerate(keys):
        if isinstance(key, int):
            distance = np.where((layout == key).all(-1), 0, np.inf)
        else:
            distance = np.linalg.norm(rgb - key, axis=-1)
        labels[distance < min_distance], min_distance = index, np.minimum(min_distance, distance)
        if not (labels == index).any():
            raise InputError(
                f"the layout has no region {_format_key(key)}; "
                f"its commonest are {_format_frequent_keys(layout, rgb)}"
            )
    # Antialiased borders match no key. Find them by morphological closing, and assign each pixel
    # to an adjacent region.
    gaps = (labels < 0) & ~dilate_mask(~dilate_mask(labels >= 0, 2), 3)
    for index in range(len(keys)):
        labels[gaps & (labels < 0) & dilate_mask(labels == index, 2)] = index
    return [labels == index for index in range(len(keys))]


def _format_key(key: int | tuple[int, ...]) -> str:
    return str(key) if isinstance(key, int) else f"#{bytes(key).hex()}"


def _format_frequent_keys(layout: np.ndarray, rgb: np.ndarray) -> str:
    """List the six most frequent gray levels or colors of a subsample of the layout."""
    values = (layout if layout.shape[2] == 1 else rgb.clip(0, 255))[::4, ::4].astype(int)
    keys, counts = np.unique(values.reshape(-1, values.shape[2]), return_counts=True, axis=0)
    return ", ".join(
        _format_key(key[0] if len(key) == 1 else tuple(key))
        for key in keys[np.argsort(-counts)[:6]].tolist()
    )

"""The embedding of an image, with bounded caches of all that repeated prompts share."""

import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable
from typing import NamedTuple

import numpy as np

from npp_jax.imaging.input_image import InputImage
from npp_jax.pipeline.selection import windows
from npp_jax.pipeline.selection.boundary import (
    CellColors,
    PackedMask,
    measure_cell_colors,
    upsample_mask,
)
from npp_jax.pipeline.selection.candidates import Candidate, Prompt
from npp_jax.pipeline.selection.windows import Window
from npp_jax.pretrained.sam import Sam
from npp_jax.pretrained.sam_decoder import decode_masks
from npp_jax.pretrained.sam_encoder import SamFeatures, encode_image

# An entry takes 4 MB, at most 1 MB, and a bit for each pixel of an object's bounding box.
_CROP_CAPACITY, _PROMPT_CAPACITY, _MASK_CAPACITY = 12, 128, 32


class _LruCache[T]:
    """A thread-safe cache that discards its least recently used value."""

    def __init__(self, capacity: int) -> None:
        self._capacity, self._lock = capacity, threading.Lock()
        self._values: OrderedDict[Hashable, T] = OrderedDict()

    def get_or_compute(self, key: Hashable, compute_value: Callable[[], T]) -> T:
        with self._lock:
            if key not in self._values:
                self._values[key] = compute_value()
                if len(self._values) > self._capacity:
                    self._values.popitem(last=False)
            self._values.move_to_end(key)
            return self._values[key]


class _WindowEmbedding(NamedTuple):
    features: SamFeatures
    colors: CellColors


class ImageEmbedding:
    """An image, and what SAM has computed from it. Threads may share it.

    The caches affect only the time that a selection takes, never its result.
    """

    def __init__(self, image: InputImage, sam: Sam) -> None:
        self.image, self._sam = image, sam
        valid = image.find_valid_pixels()
        self.valid = None if valid.all() else valid
        self.whole = Window(0, 0, valid.shape[1], valid.shape[0])
        self._whole_cache = _LruCache[_WindowEmbedding](1)
        self._crop_cache = _LruCache[_WindowEmbedding](_CROP_CAPACITY)
        self._prompt_cache = _LruCache[list[Candidate]](_PROMPT_CAPACITY)
        self._mask_cache = _LruCache[PackedMask](_MASK_CAPACITY)

    def embed_window(self, window: Window) -> _WindowEmbedding:
        """Run the encoder on `window`."""
        is_whole = window == self.whole

        def compute_embedding() -> _WindowEmbedding:
            side = windows.IMAGE_INPUT_SIDE if is_whole else windows.CROP_INPUT_SIDE
            pixels = windows.resample_window(self.image, self.valid, window, side)
            features = encode_image(self._sam.encoder, pixels.rgb)
            return _WindowEmbedding(features, measure_cell_colors(pixels, len(features.stride4)))

        cache = self._whole_cache if is_whole else self._crop_cache
        return cache.get_or_compute(window, compute_embedding)

    def predict_masks(self, window: Window, prompt: Prompt) -> list[Candidate]:
        """Return SAM's mask for an unambiguous `prompt`, and then its three alternatives."""

        def decode_prompt() -> list[Candidate]:
            points = np.array([point[:2] for point in prompt])
            # One cell spans the window, from -1/2 to 1/2.
            unit_points = 2 * window.get_transform(1).invert().apply(points)
            labels = np.array([point.label for point in prompt])
            features = self.embed_window(window).features
            logits, ious = decode_masks(self._sam.decoder, features, unit_points, labels)
            return [Candidate(window, *pair) for pair in zip(logits, ious.tolist(), strict=True)]

        return self._prompt_cache.get_or_compute((window, prompt), decode_prompt)

    def render_mask(self, candidate: Candidate) -> PackedMask:
        """Return the full-size mask of `candidate`."""

        def compute_mask() -> PackedMask:
            colors = self.embed_window(candidate.window).colors
            return upsample_mask(candidate, self.image, colors)

        key = candidate.window, candidate.logits.tobytes()
        return self._mask_cache.get_or_compute(key, compute_mask)

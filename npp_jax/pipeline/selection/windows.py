"""Windows: the whole image, or the crop around a small object, resampled to SAM's square input."""

import math
from typing import NamedTuple

import cv2
import numpy as np

from npp_jax.imaging.input_image import InputImage
from npp_jax.imaging.resampling import PixelTransform, resize_array, resize_image
from npp_jax.pipeline.crop import clip_outliers
from npp_jax.pretrained.vgg import convert_to_rgb
from npp_jax.types import Box

IMAGE_INPUT_SIDE = 1024
CROP_INPUT_SIDE = 512  # A fifth of the cost, and still more cells on the object.
_MIN_CROP_SIDE = 512
_CROP_CONTEXT = 2  # The least ratio of a crop's side to the object's.
_MIN_ZOOM = 3  # The least ratio of the image's longer side to a crop's.


class Window(NamedTuple):
    """A rectangle of the image, in pixels. `right` and `bottom` are exclusive."""

    left: int
    top: int
    right: int
    bottom: int

    @property
    def box(self) -> Box:
        """The rows and columns."""
        return slice(self.top, self.bottom), slice(self.left, self.right)

    def get_transform(self, side: int) -> PixelTransform:
        """Return the map from a `side` x `side` grid over the window to the image's pixels."""
        return PixelTransform.from_box(self.box, (side, side))

    def contains_point(self, x: float, y: float) -> bool:
        """Return whether the pixel nearest to (x, y) is in the window."""
        return self.left <= round(x) < self.right and self.top <= round(y) < self.bottom


class WindowImage(NamedTuple):
    """The pixels of a window, as SAM's input."""

    rgb: np.ndarray  # (S, S, 3) float32 in [0, 1].
    black: float  # The input values that correspond to 0 and 1.
    white: float


def choose_window(corners: np.ndarray, whole: Window) -> Window:
    """Return a crop around an object with the (2, 2) box `corners`, or `whole` if it is large.

    >>> whole = Window(0, 0, 6000, 4000)
    >>> choose_window(np.array([[5600, 1000], [5900, 1200]]), whole)
    Window(left=5400, top=800, right=6000, bottom=1400)
    >>> choose_window(np.array([[1000, 1000], [3000, 1200]]), whole) == whole
    True
    """
    size = np.array(whole[2:])
    side = max(math.ceil(_CROP_CONTEXT * np.ptp(corners, axis=0).max()), _MIN_CROP_SIDE)
    if _MIN_ZOOM * side > size.max():
        return whole
    sides = np.minimum(side, size)
    start = np.rint(corners.mean(0) - sides / 2).astype(int).clip(0, size - sides)
    return Window(*start.tolist(), *(start + sides).tolist())


def resample_window(
    image: InputImage, valid: np.ndarray | None, window: Window, side: int
) -> WindowImage:
    """Resize `window` to `side` x `side`. Pixels outside the (H, W) mask `valid` become black."""
    pixels = image.color[window.box]
    if pixels.dtype.kind != "u":
        pixels = pixels.astype(np.float32, copy=False)
    if valid is not None:
        pixels = np.where(valid[window.box][..., None], pixels, 0)
    if min(pixels.shape[:2]) > side:  # In the input's dtype, which spares a full-size copy.
        pixels = resize_array(pixels, (side, side), cv2.INTER_AREA)
    rgb = np.asarray(convert_to_rgb(resize_image(pixels, (side, side))))
    if image.pixels.dtype == np.uint8:
        return WindowImage(rgb / np.float32(255), 0, 255)
    # Other types have no fixed white: 12-bit scans, radiance and elevation are all stretched.
    rgb = clip_outliers(rgb, np.empty((0, 3)))
    black = min(float(rgb.min()), 0)
    white = max(float(rgb.max()), black + 1e-12)
    return WindowImage((rgb - black) / (white - black), black, white)

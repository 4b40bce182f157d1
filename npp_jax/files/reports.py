"""Drawing of `--report` images: captioned previews with overlays.

A preview is an (h, w, 3) uint8 sRGB array. Masks, labels and points are at full resolution.
"""

from collections.abc import Sequence

import cv2
import numpy as np

from npp_jax.files.images import formats
from npp_jax.files.images.decoded_image import DecodedImage
from npp_jax.files.images.encoding import convert_for_format, convert_to_srgb, quantize_to_uint16
from npp_jax.imaging.resampling import PixelTransform, resize_array

_MIN_PREVIEW_SIDE, _MAX_PREVIEW_SIDE = 512, 1024  # Bounds on the longer side.
_MARGIN, _CAPTION_HEIGHT, _MIN_PANEL_WIDTH = 8, 30, 400
_BACKGROUND_COLOR, _TEXT_COLOR = (32, 32, 32), (235, 235, 235)
_MASK_COLOR, _LINE_COLOR = (255, 40, 160), (0, 255, 255)
_FONT = cv2.FONT_HERSHEY_SIMPLEX
_FRACTION_BITS = 4  # OpenCV draws sub-pixel positions from fixed-point coordinates.


def make_preview(image: DecodedImage) -> np.ndarray:
    """Return a preview of `image`, with any transparency composited over a checkerboard."""
    if image.pixels.dtype.kind == "f":  # Before resizing, which would spread NaN and outliers.
        image = quantize_to_uint16(image)[0]
    # Resizing first avoids a color conversion at full resolution.
    resized = image.replace_pixels(_resize_to_preview(image.pixels))
    resized = convert_to_srgb(convert_for_format(resized, formats.PNG)[0])
    color = resized.color * (255 / resized.opaque)
    if resized.has_alpha:
        rows, columns = np.indices(color.shape[:2]) // 8
        checkerboard = np.where((rows + columns) % 2, 200, 150)[..., None]
        color = checkerboard + (color - checkerboard) * (resized.pixels[..., 3:] / resized.opaque)
    return np.rint(color).astype(np.uint8)


def draw_mask(preview: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """Return a copy of `preview` with the (H, W) boolean `mask` tinted and outlined."""
    interior = _resize_to_preview(mask.astype(np.uint8) * 255) > 0
    boundary = cv2.dilate(interior.view(np.uint8), np.ones((3, 3), np.uint8)) > interior
    overlay = preview.copy()
    overlay[interior] = 0.6 * preview[interior] + 0.4 * np.array(_MASK_COLOR)
    overlay[boundary] = _MASK_COLOR
    return overlay


def draw_lines(
    preview: np.ndarray, lines: Sequence[np.ndarray], image_shape: tuple[int, ...]
) -> np.ndarray:
    """Return a copy of `preview` with `lines`: (N, 2) polylines in an image of `image_shape`."""
    transform = PixelTransform.from_shapes(image_shape, preview.shape)
    polylines = [
        np.rint(transform.apply(line) * 2**_FRACTION_BITS).astype(np.int32) for line in lines
    ]
    return cv2.polylines(
        preview.copy(), polylines, False, _LINE_COLOR, 1, cv2.LINE_AA, _FRACTION_BITS
    )


def make_label_palette() -> np.ndarray:
    """Return the (256, 3) uint8 RGB color of each label."""
    # OpenCV hues span 180. A step near the golden angle keeps consecutive labels distinct.
    hsv_palette = np.array([[(label * 69 % 180, 255, 255) for label in range(256)]], np.uint8)
    return cv2.cvtColor(hsv_palette, cv2.COLOR_HSV2RGB)[0]


def tint_labels(
    preview: np.ndarray, labels: np.ndarray, label_count: int
) -> tuple[np.ndarray, dict[int, np.ndarray]]:
    """Return a copy of `preview` with each region of `labels` tinted and outlined.

    `labels` is (H, W) uint8. Pixels with a label of `label_count` or more are darkened. The second
    result has, for each visible label, the (x, y) in `preview` farthest from its boundary.
    """
    labels = resize_array(labels, preview.shape, cv2.INTER_NEAREST_EXACT)
    tinted = 0.75 * preview + 0.25 * make_label_palette()[labels]
    overlay = np.where((labels < label_count)[..., None], tinted, 0.25 * preview).astype(np.uint8)
    overlay[cv2.dilate(labels, np.ones((3, 3), np.uint8)) != labels] = _TEXT_COLOR
    centers = {}
    for label in np.unique(labels[labels < label_count]).tolist():
        distance = cv2.distanceTransform(np.pad(labels == label, 1).view(np.uint8), cv2.DIST_L2, 3)
        centers[label] = np.array(cv2.minMaxLoc(distance[1:-1, 1:-1])[3])
    return overlay, centers


def draw_labels(preview: np.ndarray, labels: np.ndarray, label_count: int) -> np.ndarray:
    """Return the overlay of `tint_labels`, with each region numbered."""
    overlay, centers = tint_labels(preview, labels, label_count)
    for label, center in centers.items():
        size = np.array(cv2.getTextSize(str(label), _FONT, 0.7, 2)[0])
        centered_corner, max_corner = center - size // 2, overlay.shape[1::-1] - size - 3
        corner = np.maximum(np.minimum(centered_corner, max_corner), 3)
        cv2.rectangle(
            overlay, (corner - 3).tolist(), (corner + size + 3).tolist(), _BACKGROUND_COLOR, -1
        )
        origin = (int(corner[0]), int(corner[1] + size[1]))
        cv2.putText(overlay, str(label), origin, _FONT, 0.7, _TEXT_COLOR, 2, cv2.LINE_AA)
    return overlay


def arrange_panels(panels: Sequence[tuple[str, np.ndarray]]) -> DecodedImage:
    """Arrange (caption, preview) pairs in a row, or in a column if the first is wider than 3:1."""
    height, width = panels[0][1].shape[:2]
    axis = 0 if width > 3 * height else 1
    images = [_add_caption(*panel) for panel in panels]
    # Only the other axis is padded to a common length.
    min_shape = np.max([image.shape[:2] for image in images], 0) * (np.arange(2) != axis)
    paddings = (np.maximum(min_shape - image.shape[:2], 0).tolist() for image in images)
    padded = [
        cv2.copyMakeBorder(image, 0, bottom, 0, right, cv2.BORDER_CONSTANT, value=_BACKGROUND_COLOR)
        for image, (bottom, right) in zip(images, paddings, strict=True)
    ]
    report = np.concatenate(padded, axis)
    return DecodedImage(
        cv2.copyMakeBorder(
            report, _MARGIN, 0, _MARGIN, 0, cv2.BORDER_CONSTANT, value=_BACKGROUND_COLOR
        )
    )


def _add_caption(caption: str, preview: np.ndarray) -> np.ndarray:
    height, width = preview.shape[:2]
    panel_width = max(width, _MIN_PANEL_WIDTH)
    panel_shape = (height + _CAPTION_HEIGHT, panel_width + _MARGIN, 3)
    panel = np.full(panel_shape, _BACKGROUND_COLOR, np.uint8)
    panel[:height, :width] = preview
    font_scale = min(0.55, panel_width / cv2.getTextSize(caption, _FONT, 1, 1)[0][0])
    cv2.putText(panel, caption, (0, height + 20), _FONT, font_scale, _TEXT_COLOR, 1, cv2.LINE_AA)
    return panel


def _resize_to_preview(pixels: np.ndarray) -> np.ndarray:
    longer_side = max(pixels.shape[:2])
    scale = min(max(longer_side, _MIN_PREVIEW_SIDE), _MAX_PREVIEW_SIDE) / longer_side
    shape = tuple(max(round(side * scale), 1) for side in pixels.shape[:2])
    return resize_array(pixels, shape, cv2.INTER_AREA if scale < 1 else cv2.INTER_NEAREST_EXACT)

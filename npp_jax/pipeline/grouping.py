"""From an input image to its superpixel graph, and from group memberships back to pixel labels."""

from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import ArrayLike

from npp_jax.errors import InputError
from npp_jax.files.weights import load_dino
from npp_jax.imaging.filters import blur_gaussian, inpaint_pull_push
from npp_jax.imaging.inks import INK_COUNT, convert_inks_to_rgb
from npp_jax.imaging.input_image import InputImage
from npp_jax.imaging.masks import find_bounding_box
from npp_jax.imaging.resampling import resize_array, resize_masked
from npp_jax.pipeline.crop import WorkingCrop, make_source_crop
from npp_jax.pipeline.request import select_valid_pixels
from npp_jax.pretrained.dino import extract_patch_features
from npp_jax.pretrained.vgg import convert_to_rgb
from npp_jax.texture.superpixels import SuperpixelGraph, build_superpixel_graph, normalize_vectors

_NO_GROUP_LABEL, _MAX_GROUP_COUNT = 255, 64
_PATCH_COUNT = 1023  # With the class token, the backbone's sequence length is 1,024.


class Grouping(NamedTuple):
    """A partition of an image into regions of one texture each."""

    labels: np.ndarray  # (H, W) uint8, by decreasing area; 255 if unselected or invalid.
    found: int  # The number of groups.
    edges: np.ndarray  # (E, 2, 2): the (x, y) centers of each pair of adjacent superpixels.
    weights: np.ndarray  # (E,): the cosine similarity of each pair's smoothed features.
    reconstruction: np.ndarray | None = None  # Of the input, if the generator was fitted.

    def summary(self) -> str:
        """Describe the result in one phrase."""
        return "1 group" if self.found == 1 else f"{self.found} groups"

    def select_group(self, group: int) -> np.ndarray:
        """Return the (H, W) mask of `group`. Raise InputError if there is no such group."""
        validate_groups(self.found, group)
        return self.labels == group


def validate_groups(group_count: int, group: int = 0) -> None:
    """Raise InputError unless `group_count` is supported and `group` is an index below it."""
    if not isinstance(group_count, int | np.integer) or not 1 <= group_count <= _MAX_GROUP_COUNT:
        raise InputError(f"groups is {group_count}; expected an integer in 1 to {_MAX_GROUP_COUNT}")
    if not 0 <= group < group_count:
        raise InputError(f"there is no group {group}; valid indices are 0 to {group_count - 1}")


def make_grouping_crop(
    image: InputImage, mask: ArrayLike | None, side: int
) -> tuple[WorkingCrop, np.ndarray]:
    """Crop `image` to the bounding box of `mask`, downsampled to at most `side` squared pixels.

    Returns:
        The crop, and the (H, W) mask of the selected valid pixels. The crop's unknown pixels are
        inpainted instead of 0, so that feature extractors see no edge at the mask boundary.
    """
    selection = select_valid_pixels(image, mask)
    crop = make_source_crop(image, mask, find_bounding_box(selection))
    colors, known = crop.image, crop.known
    if (factor := np.sqrt(known.size) / side) > 1:
        shape = tuple(max(round(n / factor), 4) for n in known.shape)
        colors, coverage = resize_masked(colors, known, shape)
        known = coverage >= 0.5 * coverage.max()
    colors = inpaint_pull_push(colors, known).astype(np.float32)
    return crop._replace(image=colors, known=known, source=known, hole=known), selection


def build_crop_graph(
    crop: WorkingCrop, superpixel_count: int, weights_directory: str
) -> SuperpixelGraph:
    """Build the graph of about `superpixel_count` superpixels of `crop`, with DINOv2 features."""
    color = crop.image.clip(0, 1)
    is_cmyk = color.shape[2] == INK_COUNT
    rgb = convert_inks_to_rgb(color) if is_cmyk else np.array(convert_to_rgb(color))
    features = extract_patch_features(load_dino(weights_directory), rgb, crop.known, _PATCH_COUNT)
    return build_superpixel_graph(rgb, crop.known, features, superpixel_count)


def _upsample_labels(labels: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """Resize uint8 `labels` by the argmax of their blurred masks, which gives smooth boundaries."""
    if labels.shape == shape:
        return labels
    result, max_weight = np.zeros((2, *shape), np.uint8)
    for label in np.unique(labels):
        weight = resize_array(
            (255 * blur_gaussian(labels == label, 0.7)).astype(np.uint8), shape, cv2.INTER_LINEAR
        )
        np.copyto(result, label, where=weight > max_weight)
        np.maximum(max_weight, weight, out=max_weight)
    return result


def make_grouping(
    crop: WorkingCrop,
    selection: np.ndarray,
    graph: SuperpixelGraph,
    features: np.ndarray,
    memberships: np.ndarray,
) -> tuple[Grouping, np.ndarray]:
    """Assign each selected pixel to the group in which its superpixel has the highest membership.

    Args:
        selection: (H, W) bool, as `make_grouping_crop` returns it with `crop`.
        features: (N, D) smoothed features of the N superpixels of `graph`.
        memberships: (N, K) weight of each superpixel in each group.

    Returns:
        The grouping, and for each label the index of its column in `memberships`.
    """
    selected = selection[crop.box]
    columns = _upsample_labels(
        memberships.argmax(1).astype(np.uint8)[graph.superpixel_labels], selected.shape
    )
    areas = cv2.calcHist([columns], [0], selected.astype(np.uint8), [256], [0, 256]).ravel()
    order = np.argsort(-areas, kind="stable")
    labels = np.full(selection.shape, _NO_GROUP_LABEL, np.uint8)
    np.copyto(
        labels[crop.box], cv2.LUT(columns, np.argsort(order).astype(np.uint8)), where=selected
    )
    is_forward = graph.edges[0] < graph.edges[1]
    pairs = graph.edges.T[is_forward]
    return Grouping(
        labels,
        int(np.count_nonzero(areas)),
        edges=crop.transform.apply(graph.centers[pairs]),
        weights=normalize_vectors(features)[pairs].prod(1).sum(1),
    ), order

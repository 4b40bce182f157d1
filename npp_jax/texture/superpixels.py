"""The region adjacency graph of an image's superpixels, with a feature vector for each."""

from typing import NamedTuple

import cv2
import numpy as np
import scipy.ndimage
import scipy.sparse
from skimage.segmentation import watershed

from npp_jax.imaging.filters import blur_gaussian, compute_squared_norm
from npp_jax.imaging.resampling import make_pixel_grid, resize_image

_PCA_COMPONENT_COUNT = 48  # Kept from the backbone's features.
_MIN_RELATIVE_AREA = 0.12  # The area of a superpixel, over the mean area.
# The weights of the parts of a node's feature vector.
_BACKBONE_WEIGHT, _GRADIENT_WEIGHT, _POSITION_WEIGHT = 1.35, 0.85, 0.4
_LAB_WEIGHTS = (0.035, 0.058, 0.058)


class SuperpixelGraph(NamedTuple):
    """N superpixels and E directed edges. Each pair of neighbors has an edge in each direction."""

    superpixel_labels: np.ndarray  # (h, w); an unknown pixel has the nearest superpixel's label.
    features: np.ndarray  # (N, D), with zero mean and a mean squared norm of 1.
    areas: np.ndarray  # (N,) counts of known pixels.
    centers: np.ndarray  # (N, 2) centroids, as (x, y).
    edges: np.ndarray  # (2, E) node indices.
    boundary_lengths: np.ndarray  # (E,), relative to their mean.
    boundary_contrasts: np.ndarray  # (E,) mean gradient magnitude, in Lab units per pixel.


def normalize_vectors(vectors: np.ndarray) -> np.ndarray:
    """Scale (..., D) vectors to unit length. Zero vectors stay zero."""
    return vectors / (np.linalg.norm(vectors, axis=-1, keepdims=True) + 1e-9)


def _make_markers(known: np.ndarray, count: int) -> np.ndarray:
    """Label about `count` pixels: in each cell of a grid, the known pixel nearest its center."""
    spacing = max(np.sqrt(known.sum() / count), 3)
    pixels = np.argwhere(known)
    cells, offsets = np.divmod((pixels + 0.5) / spacing, 1)
    order = np.argsort(compute_squared_norm(offsets - 0.5), kind="stable")
    nearest = order[np.unique((cells @ [known.shape[1], 1])[order], return_index=True)[1]]
    markers = np.zeros(known.shape, np.int32)
    markers[tuple(pixels[nearest].T)] = np.arange(1, len(nearest) + 1)
    return markers


def _segment_superpixels(gradient: np.ndarray, known: np.ndarray, count: int) -> np.ndarray:
    """Return (h, w) labels from 0, by a compact watershed of the `gradient` magnitude."""
    labels = watershed(gradient, _make_markers(known, count), mask=known, compactness=1e-3)
    # A marker on a ridge yields a tiny superpixel that would be an outlier in its group.
    areas = np.bincount(labels[known])
    is_large = areas >= _MIN_RELATIVE_AREA * areas[1:].mean()
    labels = watershed(gradient, (is_large.cumsum() * is_large)[labels], mask=known)
    if not labels.all():
        _, nearest = scipy.ndimage.distance_transform_edt(labels == 0, return_indices=True)
        labels = labels[tuple(nearest)]
    return labels - 1


def _stack_adjacent_pixels(values: np.ndarray) -> np.ndarray:
    """Return the (2, P) values of every pair of 4-connected pixels."""
    return np.hstack([[array[1:].ravel(), array[:-1].ravel()] for array in (values, values.T)])


def measure_boundaries(
    labels: np.ndarray, known: np.ndarray, gradient: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return `edges`, `boundary_lengths` and `boundary_contrasts` of a `SuperpixelGraph`."""
    pairs, node_count = _stack_adjacent_pixels(labels).astype(np.int64), labels.max() + 1
    is_boundary = (pairs[0] != pairs[1]) & _stack_adjacent_pixels(known).all(0)
    pairs, magnitudes = (
        pairs[:, is_boundary],
        _stack_adjacent_pixels(gradient)[:, is_boundary].max(0),
    )
    edge_keys, edge_indices, lengths = np.unique(
        (pairs * node_count + pairs[::-1]).ravel(), return_inverse=True, return_counts=True
    )
    return (
        np.array(np.divmod(edge_keys, node_count)),
        lengths * len(edge_keys) / max(len(edge_indices), 1),
        np.bincount(edge_indices, np.tile(magnitudes, 2)) / lengths,
    )


def _project_features(features: np.ndarray, known: np.ndarray) -> np.ndarray:
    """Project (rows, columns, D) features onto the principal components of the known patches."""
    is_known = resize_image(known, features.shape) > 0
    is_known |= not is_known.any()
    features = normalize_vectors(features)
    features = normalize_vectors(features - features[is_known].mean(0))
    scatter_matrix = features[is_known].T @ features[is_known]
    eigenvectors = np.linalg.eigh(scatter_matrix)[1]
    return features @ eigenvectors[:, -_PCA_COMPONENT_COUNT:]


def build_superpixel_graph(
    rgb: np.ndarray, known: np.ndarray, patch_features: np.ndarray, superpixel_count: int
) -> SuperpixelGraph:
    """Segment an image into about `superpixel_count` superpixels, and return their graph.

    Args:
        rgb: (h, w, 3) float32 in [0, 1].
        known: (h, w) bool, the pixels to segment.
        patch_features: (rows, columns, D) backbone features that span the image.
    """
    lab = cv2.cvtColor(rgb, cv2.COLOR_RGB2Lab)
    blurred = blur_gaussian(lab * np.array([1, 1.5, 1.5], np.float32), 1.0)
    gradient = np.sqrt(
        compute_squared_norm(
            np.dstack([cv2.Sobel(blurred, -1, dx, 1 - dx, ksize=1, scale=0.5) for dx in (0, 1)])
        )
    )
    labels = _segment_superpixels(gradient, known, superpixel_count)
    areas = np.bincount(labels[known])
    pooling_matrix = scipy.sparse.csr_array(
        (1 / areas[labels[known]].astype(np.float32), (labels[known], np.flatnonzero(known))),
        (len(areas), known.size),
    )

    def average_superpixels(values: np.ndarray) -> np.ndarray:
        return pooling_matrix @ values.reshape(known.size, -1)

    centers = average_superpixels(make_pixel_grid(known.shape))
    backbone = average_superpixels(
        resize_image(_project_features(patch_features, known), known.shape)
    )
    features = np.hstack(
        [
            _BACKBONE_WEIGHT * normalize_vectors(backbone),
            _LAB_WEIGHTS * average_superpixels(lab),
            _GRADIENT_WEIGHT * average_superpixels(np.log(gradient + 0.5)),
            _POSITION_WEIGHT * centers / np.sqrt(known.size),
        ]
    )
    features -= features.mean(0)
    features /= np.sqrt(compute_squared_norm(features).mean()) + 1e-9
    return SuperpixelGraph(
        labels,
        features.astype(np.float32),
        areas,
        centers,
        *measure_boundaries(labels, known, gradient),
    )

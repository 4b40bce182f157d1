"""The generator's training data, computed once from an image and its superpixel graph."""

from typing import NamedTuple

import jax
import numpy as np

from npp_jax.config import GeneratorConfig
from npp_jax.imaging.filters import compute_squared_norm
from npp_jax.pretrained.vgg import MIN_INPUT_SIDE, Vgg, extract_style_features
from npp_jax.texture.clustering import compute_memberships, diffuse_features
from npp_jax.texture.generator.decoder import compute_decoder_stride
from npp_jax.texture.generator.grouper import GrouperInput
from npp_jax.texture.generator.waves import find_dominant_waves
from npp_jax.texture.superpixels import SuperpixelGraph
from npp_jax.types import Array

_SAMPLE_COUNT = 16_384
_NEIGHBORHOOD_OFFSETS = 5 * np.array([[0, 0], [-1, -1], [-1, 1], [1, -1], [1, 1]])

_extract_style_features_jit = jax.jit(extract_style_features, static_argnums=2)


class GeneratorData(NamedTuple):
    """An image and what the losses need from it, for K groups and P sampled pixels."""

    image: Array  # (h, w, C)
    known: Array  # (h, w) bool
    superpixel_labels: Array  # (h, w)
    graph: GrouperInput
    frequencies: Array  # (K, waves, 2) of each group's dominant waves, in cycles per pixel.
    phases: Array  # (K, waves) of those waves in the image, in cycles.
    color_mean: Array  # (C,) of the known pixels.
    color_std: Array  # () of the known pixels.
    sample_pixels: Array  # (P, 2) random known pixels.
    sample_features: list[Array]  # Their (P, channels) features in each layer of the Gram loss.
    sample_neighborhoods: Array  # (5, P): the superpixel at each, then at four diagonal offsets.
    vgg: Vgg


def sample_style_features(
    vgg: Vgg, image: np.ndarray, pixels: np.ndarray, blocks: tuple[int, ...]
) -> list[Array]:
    """Return the (P, channels) style features at (P, 2) `pixels`, for each of VGG's `blocks`."""
    padding = [(0, -side % MIN_INPUT_SIDE) for side in image.shape[:2]]
    padded = np.pad(image, [*padding, (0, 0)], "symmetric")
    return [
        np.asarray(features)[0][tuple(pixels.T >> (block - 1))]
        for block, features in zip(
            blocks, _extract_style_features_jit(vgg, padded[None], blocks), strict=True
        )
    ]


def make_generator_data(
    image: np.ndarray,
    known: np.ndarray,
    graph: SuperpixelGraph,
    group_count: int,
    vgg: Vgg,
    config: GeneratorConfig,
) -> GeneratorData:
    """Return the training data, on the device, for the (h, w) `known` pixels of an image.

    At most `group_count` groups are initialized by clustering `graph`.
    """
    memberships = compute_memberships(graph, diffuse_features(graph), group_count)
    group_labels = memberships.argmax(1)[graph.superpixel_labels]
    edges = np.hstack([graph.edges, np.tile(np.arange(len(memberships)), (2, 1))])
    stride = compute_decoder_stride(config.widths)
    waves = [
        find_dominant_waves(image, known & (group_labels == label), config.waves, stride)
        for label in range(memberships.shape[1])
    ]
    frequencies, phases = map(np.stack, zip(*waves, strict=True))
    pixels = np.random.default_rng(0).choice(np.argwhere(known), _SAMPLE_COUNT)
    neighbors = (pixels + _NEIGHBORHOOD_OFFSETS[:, None]).clip(0, np.array(known.shape) - 1)
    mean = image[known].mean(0)
    return jax.device_put(
        GeneratorData(
            image=image,
            known=known,
            superpixel_labels=graph.superpixel_labels,
            graph=GrouperInput(graph.features, graph.areas, edges, memberships),
            frequencies=frequencies,
            phases=phases,
            color_mean=mean,
            color_std=np.sqrt(compute_squared_norm(image[known] - mean).mean() / len(mean) + 1e-6),
            sample_pixels=pixels,
            sample_features=sample_style_features(vgg, image, pixels, config.gram_blocks),
            sample_neighborhoods=graph.superpixel_labels[neighbors[..., 0], neighbors[..., 1]],
            vgg=vgg,
        )
    )

"""Grouping by clustering superpixel features, without training."""

from numpy.typing import ArrayLike

from npp_jax.pipeline.grouping import Grouping, build_crop_graph, make_grouping, make_grouping_crop
from npp_jax.pipeline.request import Request
from npp_jax.texture.clustering import compute_memberships, diffuse_features

_WORKING_SIDE, _SUPERPIXEL_COUNT = 400, 2500


def group_textures(request: Request, mask: ArrayLike | None, group_count: int) -> Grouping:
    """Implement `Procedures.group_textures` with features diffused over the superpixel graph."""
    request.progress("grouping", 0)
    crop, selection = make_grouping_crop(request.image, mask, _WORKING_SIDE)
    graph = build_crop_graph(crop, _SUPERPIXEL_COUNT, request.config.weights.folder)
    features = diffuse_features(graph)
    return make_grouping(
        crop, selection, graph, features, compute_memberships(graph, features, group_count)
    )[0]

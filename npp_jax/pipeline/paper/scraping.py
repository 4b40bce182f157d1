"""Grouping and synthesis as in Scraping Textures: by one generator fitted to the input image."""

from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import ArrayLike

from npp_jax.config import Config
from npp_jax.errors import InputError
from npp_jax.files.weights import load_vgg
from npp_jax.imaging.input_image import InputImage, cast_like
from npp_jax.imaging.resampling import PixelTransform
from npp_jax.pipeline.crop import WorkingCrop
from npp_jax.pipeline.grouping import Grouping, build_crop_graph, make_grouping, make_grouping_crop
from npp_jax.pipeline.request import Request
from npp_jax.pipeline.texturing import WRAP_AXES, Synthesizer, Texture
from npp_jax.runtime.compilation import cached_jit
from npp_jax.texture.generator.data import make_generator_data
from npp_jax.texture.generator.decoder import compute_decoder_stride
from npp_jax.texture.generator.model import compute_groups
from npp_jax.texture.generator.rendering import Generator
from npp_jax.texture.generator.training import iterate_generator_training
from npp_jax.types import Progress

_BORDER = 2  # Pixels that cubic interpolation reads on each side.
_compute_groups = cached_jit(compute_groups)


class GeneratorFit(NamedTuple):
    """A generator fitted to a crop, and the grouping that it learned."""

    input_colors: np.ndarray  # (N, C) selected input pixels, whose dtype and range outputs take.
    crop: WorkingCrop
    generator: Generator
    grouping: Grouping
    group_indices: np.ndarray  # For each label of `grouping`, the generator's index of that group.

    def render_reconstruction(self) -> np.ndarray:
        """Render the (h, w, C) crop with the generator, in the dtype of the input."""
        return self._cast_to_input(self.generator.render_reconstruction())

    def synthesize_texture(
        self, request: Request, group: int, size: tuple[int, int], wrap: str
    ) -> Texture:
        """Render `group` at the scale of the input image. This method is a `Synthesizer`."""
        region = self.grouping.select_group(group)
        stride = compute_decoder_stride(self.generator.config.widths)
        # These are (y, x) pairs in crop pixels. An axis that wraps must span a whole number of
        # strides, which stretches it slightly.
        extent, wraps = size[::-1] / self.crop.transform.scale[::-1], WRAP_AXES[wrap]
        period = np.where(wraps, np.maximum(np.rint(extent / stride), 1) * stride, 0)
        pitch = np.where(wraps, period, extent) / size[::-1]
        shape = tuple(np.ceil(pitch * size[::-1]).astype(int) + 2 * _BORDER)
        colors = self.generator.render_texture(
            self.group_indices[group], shape, period.astype(np.int32), request.seed
        )
        matrix = PixelTransform(pitch[::-1], np.full(2, _BORDER)).matrix[:2]
        colors = cv2.warpAffine(colors, matrix, size, flags=cv2.INTER_CUBIC | cv2.WARP_INVERSE_MAP)
        return Texture(
            self._cast_to_input(np.atleast_3d(colors)),
            region,
            "drawn by the generator",
            self.render_reconstruction(),
        )

    def _cast_to_input(self, colors: np.ndarray) -> np.ndarray:
        return cast_like(self.input_colors, colors * self.crop.white_level)


def fit_generator(
    image: InputImage, mask: ArrayLike | None, group_count: int, config: Config, progress: Progress
) -> GeneratorFit:
    """Fit the generator to the pixels that `mask` selects.

    The fit takes no seed, so a group index denotes the same region in every task.
    """
    generator_config, weights_directory = config.generator, config.weights.folder
    crop, selection = make_grouping_crop(image, mask, generator_config.side)
    progress("fitting the generator", 0)
    graph = build_crop_graph(crop, generator_config.superpixels, weights_directory)
    data = make_generator_data(
        crop.image, crop.known, graph, group_count, load_vgg(weights_directory), generator_config
    )
    for weights, step in iterate_generator_training(data, generator_config):  # noqa: B007
        progress("fitting the generator", step / generator_config.steps)
    groups = _compute_groups(weights, data, config=generator_config)
    return GeneratorFit(
        image.color[selection],
        crop,
        Generator(weights, groups, data, generator_config),
        *make_grouping(
            crop, selection, graph, np.asarray(groups.features), np.asarray(groups.memberships)
        ),
    )


def group_textures(request: Request, mask: ArrayLike | None, group_count: int) -> Grouping:
    """Implement `Procedures.group_textures` with the groups that the generator learns."""
    fit = fit_generator(request.image, mask, group_count, request.config, request.progress)
    return fit.grouping._replace(reconstruction=fit.render_reconstruction())


def fit_synthesizer(
    request: Request, mask: ArrayLike | None, group_count: int | None
) -> Synthesizer:
    """Implement `Procedures.fit_synthesizer`. Raise InputError if there is a pattern hint."""
    if any(request.hints):
        raise InputError("corners, displacements and planes do not apply to the generator")
    return fit_generator(
        request.image, mask, group_count or 1, request.config, request.progress
    ).synthesize_texture

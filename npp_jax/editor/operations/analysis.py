"""The operations that add no step: lattices, tiles and groups."""

from typing import TYPE_CHECKING

import numpy as np

import npp_jax
from npp_jax.editor import schemas
from npp_jax.editor.document import Texture
from npp_jax.editor.operations.base import Context, Outcome, get_mask
from npp_jax.files import reports
from npp_jax.files.images.decoded_image import DecodedImage
from npp_jax.files.images.display import encode_preview
from npp_jax.imaging.masks import find_bounding_box, sample_mask_points
from npp_jax.imaging.resampling import PixelTransform

if TYPE_CHECKING:
    from npp_jax.geometry.surface import Surface

_MAP_NAMES = ("normal", "height", "roughness", "occlusion")
_SQUARE_CORNERS = np.array([[-1, -1], [1, -1], [1, 1], [-1, 1]])
_DEFAULT_CELL_FRACTION = 0.25  # Of the image's shorter side.
_SELECTION_SAMPLE_COUNT = 200
_NO_LATTICE_MESSAGE = "no period found; drag the four corners onto one repeat"


def find_lattice(context: Context, request: schemas.SurfaceOperation) -> Outcome:
    state, corners = context.document.state, schemas.convert_corners(request.corners)
    shape, selection = state.image.pixels.shape[:2], get_mask(state)
    if selection is None or corners is not None:
        surfaces = npp_jax.detect(**context.make_task_arguments(state), corners=corners).surfaces
        center = surfaces[0].centre if surfaces else (np.array(shape[::-1]) - 1) / 2
    else:
        points = sample_mask_points(selection, _SELECTION_SAMPLE_COUNT)
        surfaces, center = _detect_around(context, selection), points.mean(0)
        surfaces = tuple(sorted(surfaces, key=lambda each: each.measure_distance(points))[:1])
    if corners is None and surfaces:
        corners = surfaces[0].find_cell_corners(center)
    if corners is None or not np.isfinite(corners).all():
        corners = center + _SQUARE_CORNERS * min(shape) * _DEFAULT_CELL_FRACTION / 2
    summary = "; ".join(surface.summary() for surface in surfaces) or _NO_LATTICE_MESSAGE
    lines = [schemas.convert_to_page(line) for each in surfaces for line in each.lattice_lines()]
    result = {"lines": lines, "corners": schemas.convert_to_page(corners), "summary": summary}
    return Outcome(summary, result=result)


def _detect_around(context: Context, selection: np.ndarray) -> tuple["Surface", ...]:
    """Return the surfaces in the window that a fill of `selection` would search."""
    from npp_jax.pipeline.crop import expand_to_context  # It imports JAX.

    arguments = context.make_task_arguments(context.document.state)
    box = expand_to_context(find_bounding_box(selection), selection.shape)
    arguments["image"] = arguments["image"][box]
    offset = np.array([box[1].start, box[0].start], float)
    return tuple(each.apply_offset(offset) for each in npp_jax.detect(**arguments).surfaces)


def make_tile(context: Context, request: schemas.Tile) -> Outcome:
    document, state = context.document, context.document.state
    arguments = context.make_task_arguments(state)
    arguments["progress"] = lambda stage, fraction: context.progress(stage, 0.9 * fraction)
    result = npp_jax.tile(
        **arguments,
        mask=get_mask(state),
        corners=schemas.convert_corners(request.corners),
        size=request.size,
        even_light=request.even_light,
    )
    context.progress("estimating the material", 0.9)
    image = state.image.replace_canvas(result.image)
    material = npp_jax.estimate_material(
        image.opaque - result.image if image.cmyk else result.image,  # Ink is dark.
        cells=result.cells,
        has_alpha=False,
    )
    # No metadata: a viewer would apply the image's color profile to the data.
    maps = {name: DecodedImage(np.atleast_3d(getattr(material, name))) for name in _MAP_NAMES}
    previews = {
        name: encode_preview(reports.make_preview(each))
        for name, each in {"tile": image, **maps}.items()
    }

    def keep_result() -> None:
        document.texture = Texture(image, maps)
        document.previews |= previews

    height, width = result.image.shape[:2]
    record = {"width": width, "height": height, "summary": result.summary()}
    return Outcome(result.summary(), result=record, keep_result=keep_result)


def find_groups(context: Context, request: schemas.Group) -> Outcome:
    document, state = context.document, context.document.state
    result = npp_jax.group(**context.make_task_arguments(state), groups=request.count)
    overlay, centers = reports.tint_labels(
        reports.make_preview(state.image), result.labels, result.found
    )
    preview = encode_preview(overlay)
    transform = PixelTransform.from_shapes(overlay.shape, result.labels.shape)
    points = [
        transform.apply(centers[label])
        if label in centers  # A very small group may vanish from the preview.
        else sample_mask_points(result.select_group(label), 1)[0]
        for label in range(result.found)
    ]

    def keep_result() -> None:
        document.group_labels, document.previews["groups"] = result.labels, preview

    record = {
        "count": result.found,
        "centers": schemas.convert_to_page(points),
        "colors": [
            f"#{bytes(color).hex()}" for color in reports.make_label_palette()[: result.found]
        ],
    }
    return Outcome(result.summary(), result=record, keep_result=keep_result)

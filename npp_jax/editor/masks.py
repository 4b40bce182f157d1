"""Mask requests as steps of the history."""

import numpy as np

from npp_jax.editor import schemas
from npp_jax.files.documents.mask_edits import combine_region, grow_mask
from npp_jax.files.documents.steps import Region
from npp_jax.imaging.rasterization import rasterize_polygon, rasterize_stroke


def evaluate_mask_request(
    mask: np.ndarray, name: str, request: schemas.MaskRequest
) -> tuple[str, Region]:
    """Return the label of `request`, and the pixels that it inverts in the mask `name`."""
    if isinstance(request, schemas.Growth):
        verb = "Grow" if request.radius > 0 else "Shrink"
        return f"{verb} {name}", grow_mask(mask, round(request.radius))
    if isinstance(request, schemas.WholeMaskEdit):
        if request.kind == "invert":
            return f"Invert {name}", Region.from_mask(np.ones_like(mask))
        if request.kind == "clear":
            return f"Clear {name}", Region.from_mask(mask)
        return "Select all", Region.from_mask(~mask)
    points = schemas.convert_to_library(request.points)
    if isinstance(request, schemas.Stroke):
        box, covered = rasterize_stroke(points, request.radius, mask.shape)
    else:
        box, covered = rasterize_polygon(points, mask.shape)
    verb = {"add": "Add to", "subtract": "Subtract from", "replace": "Replace"}[request.mode]
    return f"{verb} {name}", combine_region(mask, Region(box, covered), request.mode)

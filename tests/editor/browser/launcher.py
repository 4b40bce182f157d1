"""Runs the real editor with two test doubles: a stand-in for SAM, and fills that can be paused.

They are installed when the server first uses a task, so that JAX is still imported late.
"""

import functools
import os
import time
from pathlib import Path
from types import SimpleNamespace

import npp_jax

_load_task = npp_jax.__getattr__


def encode_blue_pixels(_, rgb):
    cells = rgb[2::4, 2::4]
    return SimpleNamespace(stride4=(cells[..., 0] < 0.1) & (cells[..., 2] > 0.8))


def decode_blue_objects(_, features, points, labels):
    """Answer with the blue components under the foreground points, or at the center of the box."""
    import cv2
    import numpy as np

    from npp_jax.pretrained.sam_decoder import PointLabel

    components = cv2.connectedComponents(np.uint8(features.stride4))[1]
    is_corner = labels >= PointLabel.BOX_TOP_LEFT
    prompts = points[labels == PointLabel.FOREGROUND]
    if is_corner.any():
        prompts = points[is_corner].mean(axis=0, keepdims=True)
    x, y = np.int32((prompts.T + 1) / 2 * len(components)).clip(0, len(components) - 1)
    mask = features.stride4 & np.isin(components, components[y, x])
    return np.float32([np.where(mask, 6, -6)] * 4), np.full(4, 0.95, np.float32)


def install_sam_stand_in():
    from npp_jax.pipeline.selection import embedding
    from npp_jax.tasks import select_object

    select_object.load_sam = lambda _: SimpleNamespace(encoder=None, decoder=None)
    embedding.encode_image, embedding.decode_masks = encode_blue_pixels, decode_blue_objects


def run_when_unpaused(task, *arguments, **options):
    """Report a progress of 0.5 for as long as the pause file exists, and then run `task`."""
    while "progress" in options and Path(os.environ["NPP_JAX_TEST_PAUSE_PATH"]).exists():
        options["progress"]("paused", 0.5)
        time.sleep(0.02)
    return task(*arguments, **options)


def load_patched_task(name):
    task = _load_task(name)
    if name in ("embed_image", "select_object"):
        install_sam_stand_in()
    elif name == "group":
        from npp_jax.pipeline import grouping

        grouping._PATCH_COUNT = 48  # Enough for the random weights of `tiny.write_dino`.
    elif name == "complete":
        task = npp_jax.complete = functools.partial(run_when_unpaused, task)
    return task


if __name__ == "__main__":
    from npp_jax.editor.launcher import run_editor

    npp_jax.__getattr__ = load_patched_task
    run_editor()

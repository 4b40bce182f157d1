"""The paper preset at a size for tests, with random weights in place of a download."""

import jax
import numpy as np
import scenes
from safetensors.numpy import save_file

from npp_jax.pretrained.dino import DEPTH, PATCH
from npp_jax.pretrained.vgg import VGG_LAYERS

SETTINGS = [
    "proposal.rings=6",
    "proposal.widths=16",
    "proposal.steps=100",
    "proposal.batch=128",
    "fit.widths=24",
    "fit.skip=1",
    "fit.second_widths=24",
    "fit.frequencies=1",
    "fit.steps=80",
    "fit.batch=256",
    "fit.learning_rate=0.02",
    "patch.size=16",
    "patch.neighbours=1",
]
LATTICE = np.array([[20.0, 0.0], [4.0, 16.0]])
WALL = scenes.add_sensor_noise(scenes.render_lattice(LATTICE, (96, 128)))
HOLE = scenes.make_box_mask(WALL.shape, 36, 48, 24, 32)


def jit_unoptimized(function, **options):
    """`jax.jit` with little optimisation, since at this size compiling takes all the time."""
    return jax.jit(function, compiler_options={"xla_backend_optimization_level": 0}, **options)


def make_vgg_arrays(width=6):
    """By torchvision's names, with LPIPS's heads."""
    rng, arrays, input_count = np.random.default_rng(0), {}, 3
    for index, block in enumerate(VGG_LAYERS):
        for number in block:
            std = np.sqrt(2 / (9 * input_count))
            arrays[f"features.{number}.weight"] = rng.normal(0, std, (width, input_count, 3, 3))
            arrays[f"features.{number}.bias"] = rng.uniform(0.1, 0.5, width)
            input_count = width
        arrays[f"lin{index}"] = rng.uniform(0, 1, width)
    return {name: array.astype(np.float32) for name, array in arrays.items()}


def write_vgg(directory):
    save_file(make_vgg_arrays(), directory / "vgg16.safetensors")
    return str(directory)


def make_dino_arrays(width=12):
    """By the names of the Hugging Face checkpoint."""
    shapes = {
        "embeddings.cls_token": (1, 1, width),
        "embeddings.position_embeddings": (1, 1 + 3 * 3, width),
        "embeddings.patch_embeddings.projection.weight": (width, 3, PATCH, PATCH),
        "embeddings.patch_embeddings.projection.bias": (width,),
    }
    matrices = [f"attention.attention.{name}" for name in ("query", "key", "value")]
    matrices += ["attention.output.dense", "mlp.fc1", "mlp.fc2"]
    for block in (f"encoder.layer.{index}" for index in range(DEPTH)):
        for name in (*matrices, "norm1", "norm2"):
            shapes[f"{block}.{name}.weight"] = (width,) * (1 + (name in matrices))
            shapes[f"{block}.{name}.bias"] = (width,)
        shapes |= {f"{block}.layer_scale{number}.lambda1": (width,) for number in (1, 2)}
    rng = np.random.default_rng(0)
    return {name: rng.normal(0, 0.4, shape).astype(np.float32) for name, shape in shapes.items()}


def write_dino(directory):
    save_file(make_dino_arrays(), directory / "dinov2_small.safetensors")
    return str(directory)

"""Locating and reading pretrained weights, from the Hugging Face Hub or a local directory.

Each `load_*` function takes the directory of `locate_weights`, caches its result, and raises
`InputError` if the file is missing, unreadable, or belongs to another network.
"""

import functools
from collections.abc import Callable
from pathlib import Path

import numpy as np

from npp_jax.errors import InputError
from npp_jax.pretrained.dino import Dino, build_dino
from npp_jax.pretrained.inception import InceptionLayers, build_inception
from npp_jax.pretrained.sam import SAM_PREFIXES, Sam, build_sam
from npp_jax.pretrained.vgg import Vgg, build_vgg

REPOSITORIES = {
    "vgg16": "timm/vgg16.tv_in1k",
    "inception_v3": "timm/inception_v3.tv_in1k",
    "dinov2_small": "facebook/dinov2-small",
    "sam2_tiny": "facebook/sam2.1-hiera-tiny",
}
_REVISIONS = {
    "vgg16": "b8d8aa2dd860af9233c8c67385a8097fd6c35d3f",
    "inception_v3": "393d84cc85c467d8fbc0dc81a65c04e87a32572c",
    "dinov2_small": "ed25f3a31f01632728cabb09d1542f84ab7b0056",
    "sam2_tiny": "de431c4043854a71d8101e17995dfe596bf101a5",
}
_LPIPS_PATH = Path(__file__).parents[1] / "pretrained/lpips_vgg16.safetensors"


def locate_weights(network: str, directory: str = "") -> Path:
    """Return the path of a network's safetensors file.

    Args:
        network: A key of `REPOSITORIES`.
        directory: Contains `{network}.safetensors`. If empty, the Hub's cache is used, and the
            file is downloaded at a pinned commit if it is not there.

    Raises:
        InputError: If the file is not in `directory`, or the download fails.
    """
    repository, filename = REPOSITORIES[network], f"{network}.safetensors"
    if directory:
        if not (path := Path(directory, filename)).is_file():
            raise InputError(
                f"{path}: no such file; save model.safetensors of {repository} under that name"
            )
        return path
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    hub_file, revision = (repository, "model.safetensors"), _REVISIONS[network]
    if isinstance(cached_path := try_to_load_from_cache(*hub_file, revision=revision), str):
        return Path(cached_path)
    try:
        return Path(hf_hub_download(*hub_file, revision=revision))
    except Exception as error:  # The client's exceptions have no narrower base class.
        # Offline, use an earlier download of the main branch, which may be at another commit.
        if isinstance(cached_path := try_to_load_from_cache(*hub_file), str):
            return Path(cached_path)
        raise InputError(
            f"{repository} could not be downloaded ({type(error).__name__}); "
            f"specify a weights directory that contains its model.safetensors as {filename}"
        ) from error


def read_weights(path: Path, prefixes: tuple[str, ...] = ("",)) -> dict[str, np.ndarray]:
    """Read the arrays of a safetensors file whose names start with one of `prefixes`.

    Raises:
        InputError: If the file cannot be opened or parsed.
    """
    from safetensors import SafetensorError, safe_open

    try:
        with safe_open(path, "np") as file:
            names = file.keys()
            return {name: file.get_tensor(name) for name in names if name.startswith(prefixes)}
    except (OSError, SafetensorError, TypeError) as error:
        raise InputError(f"{path}: cannot be read as weights: {error}") from error


def _load_network[T](
    path: Path,
    display_name: str,
    build_network: Callable[[dict[str, np.ndarray]], T],
    prefixes: tuple[str, ...] = ("",),
) -> T:
    """Read `path` and build a network, reporting missing or misshapen arrays as `InputError`."""
    arrays = read_weights(path, prefixes)
    try:
        return build_network(arrays)
    except (LookupError, TypeError, ValueError) as error:
        raise InputError(
            f"{path}: these are not the weights of {display_name} ({error})"
        ) from error


@functools.cache
def load_dino(directory: str = "") -> Dino:
    """Load the small DINOv2 model."""
    return _load_network(locate_weights("dinov2_small", directory), "DINOv2", build_dino)


@functools.cache
def load_inception(directory: str = "") -> InceptionLayers:
    """Load Inception-v3 without its classifiers."""
    path = locate_weights("inception_v3", directory)
    return _load_network(path, "Inception-v3", build_inception, ("Conv2d", "Mixed"))


@functools.cache
def load_sam(directory: str = "") -> Sam:
    """Load the tiny SAM 2.1 model without its video layers."""
    return _load_network(locate_weights("sam2_tiny", directory), "SAM 2.1", build_sam, SAM_PREFIXES)


@functools.cache
def load_vgg(directory: str = "") -> Vgg:
    """Load VGG-16. Arrays `lin0` to `lin4` in its file override the bundled LPIPS weights."""
    path, lpips_arrays = locate_weights("vgg16", directory), read_weights(_LPIPS_PATH)
    return _load_network(
        path, "VGG-16", lambda arrays: build_vgg(lpips_arrays | arrays), ("features", "lin")
    )

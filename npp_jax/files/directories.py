"""Listing of the images in a directory or a `.txt` list."""

import re
from collections.abc import Collection, Iterable
from pathlib import Path

from npp_jax.errors import InputError
from npp_jax.files.destinations import get_file_identity, normalize_file_name
from npp_jax.files.images import formats
from npp_jax.files.text import read_lines, remove_quotes

_MASK_SUFFIX_PATTERN = re.compile(r"_mask\d*$")


def index_images_by_stem(directory: Path, excluded: Collection[Path] = ()) -> dict[str, Path]:
    """Return the images in `directory`, sorted by name and keyed by normalized stem.

    Subdirectories, hidden files, other file types and the files in `excluded` are skipped.

    Raises:
        InputError: There is no image, or two images have the same stem.
    """
    image_paths = list(filter(_is_image_file, sorted(directory.iterdir())))
    excluded_identities = {get_file_identity(path) for path in excluded}
    paths = (
        path
        for path in formats.drop_exported_documents(image_paths)
        if not (path.exists() and get_file_identity(path) in excluded_identities)
    )
    return _index_by_stem(paths, directory)


def index_paired_images(directory: Path, holds_masks: bool) -> dict[str, list[Path]]:
    """Return the images in `directory` by the normalized stem of the input that each may match.

    A mask named a_mask or a_mask001 also matches the input a.
    """
    paths_by_stem: dict[str, list[Path]] = {}
    for stem, path in index_images_by_stem(directory).items():
        for key in {stem, _MASK_SUFFIX_PATTERN.sub("", stem) if holds_masks else stem}:
            paths_by_stem.setdefault(key, []).append(path)
    return paths_by_stem


def exclude_masks(paths: list[Path]) -> list[Path]:
    """Return `paths` without those that are named as the mask of another."""
    stems = {normalize_file_name(path.stem): path for path in paths}
    return [
        path
        for stem, path in stems.items()
        if stems.get(_MASK_SUFFIX_PATTERN.sub("", stem), path) == path
    ]


def is_collection(path: Path) -> bool:
    """Return whether `path` is a directory or a `.txt` list, as opposed to one image."""
    return path.is_dir() or path.suffix.lower() == ".txt"


def list_images(path: Path, excluded: Collection[Path] = ()) -> list[Path]:
    """Return the image paths that `path` specifies.

    Args:
        path: A directory, a UTF-8 `.txt` file with one path per line, or one image.
        excluded: Files to skip if `path` is a directory.

    Raises:
        InputError: The collection is empty, has a duplicate stem, or is a list that is not UTF-8.
    """
    if path.is_dir():
        return list(index_images_by_stem(path, excluded).values())
    if not is_collection(path):
        return [path]
    paths = (Path(remove_quotes(line)) for line in read_lines(path))
    return list(_index_by_stem(paths, path).values())


def _index_by_stem(paths: Iterable[Path], collection_path: Path) -> dict[str, Path]:
    paths_by_stem: dict[str, Path] = {}
    for path in paths:
        if (existing := paths_by_stem.setdefault(normalize_file_name(path.stem), path)) != path:
            raise InputError(
                f"{existing} and {path} have the same stem, which names the output; rename one"
            )
    if not paths_by_stem:
        raise InputError(f"{collection_path}: it contains no images")
    return paths_by_stem


def _is_image_file(path: Path) -> bool:
    has_image_suffix = path.suffix.lower() in (
        *formats.READABLE_SUFFIXES,
        *formats.UNSUPPORTED_FORMATS,
    )
    return has_image_suffix and not path.name.startswith(".") and not path.is_dir()

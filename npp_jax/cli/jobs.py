"""Resolution and validation of each image's input and output paths, before any is decoded."""

import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from npp_jax.cli.commands.registry import AUXILIARY_IMAGE_FLAGS, MATERIAL_MAP_FLAGS
from npp_jax.cli.options import Options
from npp_jax.errors import InputError
from npp_jax.files.destinations import check_destinations, normalize_file_name
from npp_jax.files.directories import exclude_masks, index_paired_images, is_collection, list_images
from npp_jax.files.images import formats
from npp_jax.files.images.decoding import Header, read_header
from npp_jax.files.provenance import check_replaceable
from npp_jax.files.records import read_periodicities
from npp_jax.pipeline.limits import validate_extension


@dataclass(frozen=True)
class Job:
    """The files for one image. The dictionaries have the same keys as those of `Options`.

    With --variant_count, `output_paths` also has the keys output.2, layer.2 and so on.
    """

    image_path: Path
    header: Header
    paired_paths: dict[str, Path] = field(default_factory=dict)
    output_paths: dict[str, Path] = field(default_factory=dict)
    displacements: dict[str, Any] = field(default_factory=dict)


def list_image_paths(options: Options) -> list[Path]:
    """Return the images that --image names.

    Raises:
        InputError: A path is missing or unusable for the whole run.
    """
    paired_files, paired_directories = _partition_paired_paths(options)
    for path in (Path(options.image_path), *paired_files):
        if not path.exists():
            raise InputError(f"{path}: no such file or directory")
    for path in paired_files:
        read_header(path)  # Reports an invalid shared mask once, not once per image.
    image_paths = list_images(Path(options.image_path), paired_files)
    if "mask" in paired_directories and paired_directories["mask"].samefile(options.image_path):
        image_paths = exclude_masks(image_paths)
    image_directories = [*filter(Path.is_dir, {path.parent for path in image_paths})]
    for key, directory in paired_directories.items():
        if key != "mask" and any(map(directory.samefile, image_directories)):
            raise InputError(
                f"--{_get_flag_name(key)}={directory} contains the input images; "
                "use a separate directory"
            )
    for flag in options.output_paths:
        _check_output_flag(flag, options, [*image_directories, *paired_directories.values()])
    return image_paths


def plan_jobs(options: Options, image_paths: list[Path]) -> dict[Path, Job | InputError]:
    """Return each image's job, or the error that prevents it.

    Raises:
        InputError: An output is not writable, is duplicated, or would overwrite an input.
    """
    paired_files, paired_directories = _partition_paired_paths(options)
    paths_by_stem = {
        key: index_paired_images(path, key not in ("truth", *AUXILIARY_IMAGE_FLAGS))
        for key, path in paired_directories.items()
    }
    jobs: dict[Path, Job | InputError] = {}
    for image_path in image_paths:
        try:
            jobs[image_path] = _make_job(image_path, paths_by_stem, options)
        except InputError as error:
            jobs[image_path] = error
    if options.checkpoint_directory is not None:
        check_destinations([Path(options.checkpoint_directory, "any.checkpoint")], [])
    detection_paths = [
        _resolve_detection_path(image_path, value)
        for image_path in image_paths
        for value in options.displacements.values()
        if isinstance(value, str)
    ]
    paired_files += [
        path for listing in paths_by_stem.values() for paths in listing.values() for path in paths
    ]
    paint_paths = [
        Path(path)
        for paint in options.paints
        for path in (paint.reference_path, paint.mask_path)
        if path
    ]
    check_destinations(
        [
            path
            for job in jobs.values()
            if isinstance(job, Job)
            for path in job.output_paths.values()
        ],
        [*image_paths, *detection_paths, *paired_files, *paint_paths],
    )
    return jobs


def resolve_single_output(options: Options, input_paths: list[Path]) -> Path:
    """Return --output for a task that writes one file for all of `input_paths`.

    Raises:
        InputError: The path has the wrong suffix, or its file cannot or must not be replaced.
    """
    _check_suffix("output", options)
    path = Path(options.output_paths["output"])
    check_destinations([path], input_paths)
    check_replaceable(path, options.overwrite)
    return path


def check_format_size(path: Path, width: int, height: int) -> None:
    """Raise `InputError` if the format of `path` cannot store `width` x `height` pixels."""
    image_format = formats.OUTPUT_FORMATS[path.suffix.lower()]
    if max(width, height) > image_format.max_side:
        raise InputError(
            f"{path}: {image_format.name} stores at most {image_format.max_side} pixels per side, "
            f"but the image is {width} x {height}; write a PNG or TIFF"
        )


def _make_job(
    image_path: Path, paths_by_stem: dict[str, dict[str, list[Path]]], options: Options
) -> Job:
    """Resolve the paths of one image. `paths_by_stem` lists each paired directory."""
    job = Job(image_path, read_header(image_path))
    for key, text in options.paired_paths.items():
        path = Path(text)
        if key in paths_by_stem:
            path = _select_paired_path(image_path, paths_by_stem[key], key, text)
        if (size := read_header(path).size) != job.header.size:
            raise InputError(
                f"{image_path}: the image is {job.header.size} pixels after orientation, "
                f"but --{_get_flag_name(key)}={path} is {size}"
            )
        job.paired_paths[key] = path
    for flag, value in options.displacements.items():
        job.displacements[flag] = (
            read_periodicities(_resolve_detection_path(image_path, value))
            if isinstance(value, str)
            else value
        )
    shape = (job.header.height, job.header.width)
    try:
        padding = validate_extension(options.task_arguments.get("extend"), shape)
    except InputError as error:
        raise InputError(f"{image_path}: {error}") from error
    output_size = (shape[1] + sum(padding[1]), shape[0] + sum(padding[0]))
    for flag in options.output_paths:
        job.output_paths[flag] = path = _resolve_output_path(job, flag, options)
        if options.task.outputs[flag].matches_input:
            check_format_size(path, *output_size)
            for number in range(2, options.task_arguments.get("variant_count", 1) + 1):
                job.output_paths[f"{flag}.{number}"] = path.with_stem(f"{path.stem}_{number}")
    for flag in MATERIAL_MAP_FLAGS:
        if flag in job.paired_paths:
            suffix = read_header(job.paired_paths[flag]).lossless_suffix
        elif options.task_arguments.get("material_maps"):
            suffix = ".png"
        else:
            continue
        output_path = job.output_paths["output"]
        job.output_paths[flag] = output_path.with_name(f"{output_path.stem}_{flag}{suffix}")
    return job


def _select_paired_path(
    image_path: Path, paths_by_stem: dict[str, list[Path]], key: str, directory: str
) -> Path:
    """Return the image's own file in `directory`. An equal stem beats one with a suffix."""
    candidates = paths_by_stem.get(normalize_file_name(image_path.stem), [])
    paths = [path for path in candidates if not (path.exists() and path.samefile(image_path))]
    paths = [path for path in paths if len(path.stem) == len(image_path.stem)] or paths
    prefix = f"{image_path}: --{_get_flag_name(key)}={directory} contains"
    if len(paths) > 1:
        raise InputError(f"{prefix} both {paths[0].name} and {paths[1].name}; keep one mask")
    if not paths:
        stem = f"{image_path.stem}_mask" if candidates else image_path.stem
        raise InputError(f"{prefix} no image named {stem}")
    return paths[0]


def _resolve_output_path(job: Job, flag: str, options: Options) -> Path:
    path, spec = Path(options.output_paths[flag]), options.task.outputs[flag]
    if _is_output_directory(flag, options):
        suffix = job.header.lossless_suffix if spec.matches_input else spec.suffixes[0]
        return path / (job.image_path.stem + suffix)
    return path


def _resolve_detection_path(image_path: Path, path: str) -> Path:
    """Return the JSON file for `image_path` in `path`, an output of --task=detect."""
    return Path(path, f"{image_path.stem}.json") if os.path.isdir(path) else Path(path)


def _partition_paired_paths(options: Options) -> tuple[list[Path], dict[str, Path]]:
    """Return the paired files, which all images share, and the paired directories by key."""
    paths = {key: Path(text) for key, text in options.paired_paths.items()}
    directories = {key: path for key, path in paths.items() if path.is_dir()}
    return [path for key, path in paths.items() if key not in directories], directories


def _get_flag_name(key: str) -> str:
    """Return the flag of a key of `paired_paths`: "planes" for "planes.0"."""
    return key.partition(".")[0]


def _is_output_directory(flag: str, options: Options) -> bool:
    text = options.output_paths[flag]
    is_batch = is_collection(Path(options.image_path))
    return is_batch or os.path.isdir(text) or text.endswith(("/", os.sep))


def _check_output_flag(flag: str, options: Options, input_directories: list[Path]) -> None:
    text = options.output_paths[flag]
    path = Path(text)
    if not _is_output_directory(flag, options):
        _check_suffix(flag, options)
    elif path.is_dir():
        if any(map(path.samefile, input_directories)):
            raise InputError(f"--{flag}={text} is an input directory; use a separate directory")
    elif path.exists() or path.suffix.lower() in options.task.outputs[flag].suffixes:
        raise InputError(f"--{flag}={text} names a file, but a directory is required")


def _check_suffix(flag: str, options: Options) -> None:
    text, suffixes = options.output_paths[flag], options.task.outputs[flag].suffixes
    if Path(text).suffix.lower() not in suffixes:
        raise InputError(f"--{flag}={text} must end in one of {', '.join(suffixes)}")

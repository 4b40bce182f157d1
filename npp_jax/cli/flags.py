"""The flag definitions, their task-independent validation, and the help text."""

import textwrap
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any, NamedTuple

from absl import flags

from npp_jax.cli import values
from npp_jax.cli.commands.registry import HINT_FLAGS, TASKS
from npp_jax.cli.flag_files import expand_flag_files
from npp_jax.config import GEOMETRIES, METRICS, PRESETS, PROTOCOLS
from npp_jax.errors import InputError
from npp_jax.pipeline.limits import MAX_VARIANT_COUNT

_HELP_WIDTH = 80
_HELP_INDENT = 26
_HELP_HEADER = """\
Retouch images of walls, floors and other repeating patterns, and make textures.

  npp-jax --image=wall.jpg --mask=hole.png --output=filled.png
  npp-jax --image=images --mask=masks --output=filled

python -m npp_jax.main is the same command.
To try it on a sample image: python -m npp_jax.demo"""


class _FlagSpec(NamedTuple):
    """The definition of one flag."""

    usage: str  # NAME or NAME=METAVAR.
    help: str
    define: Callable[..., Any] = flags.DEFINE_string  # An absl DEFINE function.
    default: Any = None
    # A parser from `values`. It runs on the final value, so an overridden path need not exist.
    parse: Callable[[str, str], Any] | None = None
    is_task_argument: bool = False  # Passed to the task as the keyword argument of the same name.

    @property
    def name(self) -> str:
        return self.usage.partition("=")[0]


def _make_enum_flag(usage: str, help: str, choices: Iterable[str], **fields: Any) -> _FlagSpec:
    return _FlagSpec(usage, help, partial(flags.DEFINE_enum, enum_values=list(choices)), **fields)


_make_path_flag = partial(_FlagSpec, parse=values.parse_path)
_define_nonnegative_int32 = partial(flags.DEFINE_integer, lower_bound=0, upper_bound=2**31 - 1)

_FLAG_SECTIONS = {
    "Inputs": [
        _make_path_flag(
            "image=FILE",
            "The image (JPEG, PNG, TIFF, HEIC and others), a directory of images, or a .txt list.",
        ),
        _make_path_flag(
            "mask=FILE",
            "An image of the same size that marks the hole: white on black, strokes on a "
            "transparent layer, or a copy of the image with a part erased. For a directory of "
            "images, one mask for all, or a directory of masks named like the images, as a.png or "
            "a_mask.png. With no mask, the image's transparent pixels are the hole. For remove "
            "and segment it marks the region to search, for remap the blur, and for the other "
            "tasks the source region.",
        ),
        _make_enum_flag(
            "task=NAME",
            "One of the tasks above. The default is complete.",
            TASKS,
            default="complete",
        ),
    ],
    "Outputs": [
        _make_path_flag(
            "output=FILE",
            "The result: .png, .tif, .webp, .exr, .tga or .bmp (all lossless) or .jpg. For a "
            "directory of images, --output, --layer and --report are directories.",
        ),
        _make_path_flag("layer=FILE", "Also write the changed pixels on a transparent layer."),
        _make_path_flag(
            "report=FILE", "Also draw the hole, the detected pattern and the result side by side."
        ),
        _FlagSpec(
            "overwrite",
            "Replace any file at an output path, not only an unedited result.",
            flags.DEFINE_bool,
            False,
        ),
    ],
    "Correcting a result": [
        _FlagSpec("invert_mask", "Black marks the hole, not white.", flags.DEFINE_bool, False),
        _FlagSpec(
            "grow_mask=PIXELS",
            "Dilate the mask, to include an object's boundary or shadow.",
            _define_nonnegative_int32,
        ),
        _make_path_flag(
            "source=FILE",
            "A second mask, or directory of masks, white where the image may be copied from.",
        ),
        _FlagSpec(
            "corners=X,Y,...",
            "The four consecutive corners of one tile or brick, in pixels from the top left: "
            "10,10,50,12,49,40,9,38. Specify them if the report shows the wrong grid. For "
            "rectify_plane, tile and edit, any rectangle on the surface will do.",
            parse=values.parse_corners,
        ),
        _make_enum_flag(
            "geometry=KIND",
            f"The geometry to search for, one of: {', '.join(GEOMETRIES)}. The default is auto.",
            GEOMETRIES,
        ),
        _FlagSpec(
            "planes=MASK,MASK",
            "A mask for each wall or other surface, including its part of the hole.",
            parse=values.parse_path_list,
        ),
        _FlagSpec(
            "displacements=X,Y,X,Y",
            "The two vectors, in pixels, at which the pattern repeats, or one for stripes. They "
            "are used exactly. Separate several sets, best first, with semicolons. Or the output "
            "of --task=detect.",
            parse=values.parse_displacements,
        ),
        _FlagSpec(
            "seed=NUMBER", "Another seed gives another result.", _define_nonnegative_int32, 0
        ),
    ],
    "Extending and varying a fill": [
        _FlagSpec(
            "extend=L,T,R,B",
            "Add this many pixels at the left, top, right and bottom, and fill them. Each is at "
            "most twice the side of the image. --mask is then optional.",
            parse=values.parse_margins,
            is_task_argument=True,
        ),
        _FlagSpec(
            "variant_count=NUMBER",
            f"Write up to {MAX_VARIANT_COUNT} different fills, best first, as NAME.png, "
            "NAME_2.png and so on.",
            partial(flags.DEFINE_integer, lower_bound=1, upper_bound=MAX_VARIANT_COUNT),
            is_task_argument=True,
        ),
    ],
    "Selecting an object, for remove and segment": [
        _FlagSpec(
            "select_points=X,Y,...",
            "A point on each object, in pixels from the top left. Add points for missed parts.",
            parse=values.parse_points,
        ),
        _make_path_flag(
            "select_mask=FILE",
            "A mask, or directory of masks, with a loose box or outline around each object.",
        ),
        _FlagSpec(
            "exclude_points=X,Y,...", "A point on each part to deselect.", parse=values.parse_points
        ),
    ],
    "Removing and restoring": [
        _FlagSpec(
            "sensitivity=0.5",
            "From 0, which detects only strong anomalies, to 1.",
            partial(flags.DEFINE_float, lower_bound=0, upper_bound=1),
            is_task_argument=True,
        ),
        _make_path_flag(
            "save_mask=FILE", "Also write the mask of the removed, restored or rectified pixels."
        ),
        _make_path_flag("score=FILE", "Also write each pixel's anomaly score, as 16-bit gray."),
        _FlagSpec(
            "panorama",
            "Restore the floor of an equirectangular panorama.",
            flags.DEFINE_bool,
            is_task_argument=True,
        ),
    ],
    "Making textures": [
        _FlagSpec(
            "size=WIDTHxHEIGHT",
            "The size of the result, in pixels.",
            parse=values.parse_size,
            is_task_argument=True,
        ),
        _FlagSpec(
            "cells=COLUMNSxROWS",
            "The number of repeats in a tile: 1x1 for one.",
            parse=values.parse_size,
            is_task_argument=True,
        ),
        _make_enum_flag(
            "wrap=AXES",
            "The axes along which the result wraps: both, x, y or none. For complete, a hole "
            "at one edge is filled to match the opposite edge.",
            ("both", "x", "y", "none"),
            is_task_argument=True,
        ),
        _FlagSpec(
            "even_light", "Remove uneven lighting.", flags.DEFINE_bool, is_task_argument=True
        ),
        _make_path_flag(
            "normal=FILE", "The image's normal map, to tile with it and save next to the result."
        ),
        _make_enum_flag(
            "convention=NAME",
            "The normal map's green axis: opengl (the default) or directx.",
            ("opengl", "directx"),
            is_task_argument=True,
        ),
        _make_path_flag("roughness=FILE", "Like --normal, for a roughness map."),
        _make_path_flag("height=FILE", "Like --normal, for a height map."),
        _make_path_flag("occlusion=FILE", "Like --normal, for an ambient-occlusion map."),
        _FlagSpec(
            "material_maps",
            "Also estimate the maps that are not given, and save them as 16-bit NAME_height.png, "
            "NAME_normal.png, NAME_roughness.png and NAME_occlusion.png.",
            flags.DEFINE_bool,
            is_task_argument=True,
        ),
    ],
    "Selecting and painting textures": [
        _FlagSpec(
            "groups=NUMBER",
            "The maximum number of regions that an image is split into. The default is 10.",
            flags.DEFINE_integer,
            is_task_argument=True,
        ),
        _FlagSpec(
            "group=NUMBER",
            "The region to synthesize, as --task=group numbers it.",
            flags.DEFINE_integer,
            is_task_argument=True,
        ),
        _FlagSpec(
            "paint=REGION=IMAGE",
            "Paint a region with an image's texture, as in --paint=red=grass.jpg. The region is a "
            "color or gray level of the layout; with --mask, omit it. IMAGE@3 uses one group of "
            "the image, and IMAGE@MASK the part that a mask selects. May be repeated.",
            flags.DEFINE_multi_string,
        ),
        _make_path_flag(
            "layout=FILE", "The regions in flat colors, if --image is not itself the layout."
        ),
        _FlagSpec(
            "keep_shading",
            "On by default unless --image is the layout; --nokeep_shading paints evenly.",
            flags.DEFINE_bool,
            is_task_argument=True,
        ),
        _FlagSpec(
            "follow_surface",
            "On by default unless --image is the layout; --nofollow_surface paints flat, at the "
            "scale of the paint's image.",
            flags.DEFINE_bool,
            is_task_argument=True,
        ),
        _FlagSpec(
            "texture_scale=NUMBER",
            "Enlarge each --paint by this factor. The default is 1.",
            flags.DEFINE_float,
            is_task_argument=True,
        ),
        _FlagSpec(
            "texture_rotation=DEGREES",
            "Turn each --paint counterclockwise on its surface. The default is 0.",
            flags.DEFINE_float,
            is_task_argument=True,
        ),
    ],
    "Models and measurements": [
        _make_path_flag("save_model=FILE", "Also save the fitted model, as a .npp file."),
        _make_path_flag("model=FILE", "The saved model for --task=render."),
        _make_path_flag(
            "checkpoints=DIRECTORY",
            "Save training checkpoints here. The same command then resumes from them.",
        ),
        _make_path_flag(
            "weights=DIRECTORY",
            "Read pretrained networks from this directory instead of downloading them.",
        ),
        _make_enum_flag(
            "protocol=NAME", f"The hole for --task=mask, one of: {', '.join(PROTOCOLS)}.", PROTOCOLS
        ),
        _make_path_flag(
            "truth=FILE", "The ground truth of --image, a file or directory, for --task=evaluate."
        ),
        _FlagSpec(
            "metrics=NAME,NAME",
            f"Any of {', '.join(METRICS)}. The default is all.",
            flags.DEFINE_list,
        ),
        _FlagSpec(
            "true_displacements=...",
            "Like --displacements: the lattice that --task=detect is scored against.",
            parse=values.parse_displacements,
        ),
    ],
    "Advanced": [
        _make_enum_flag(
            "preset=NAME",
            f"One of: {', '.join(PRESETS)}. The default is fast.",
            PRESETS,
            default="fast",
        ),
        _FlagSpec(
            "set=STAGE.FIELD=VALUE",
            "Change one setting of the preset, as in --set=fit.steps=300. May be repeated.",
            flags.DEFINE_multi_string,
            [],
        ),
        _FlagSpec("debug", "Show the traceback of an unexpected error.", flags.DEFINE_bool, False),
    ],
}
_FLAG_SPECS = [spec for section in _FLAG_SECTIONS.values() for spec in section]
# Listed only in the help text, because it is expanded before the flags are parsed.
_FLAGFILE_SPEC = _FlagSpec("flagfile=FILE", "Read more flags from a text file, one on each line.")

TASK_ARGUMENT_FLAGS = tuple(spec.name for spec in _FLAG_SPECS if spec.is_task_argument)


def is_help_request(arguments: Sequence[str]) -> bool:
    """Return whether `arguments` is empty or contains a help flag."""
    return not arguments or not {"-h", "--help", "--helpfull"}.isdisjoint(arguments)


def format_help() -> str:
    """Return the text of --help."""
    lines = [_HELP_HEADER, "\nTasks:"]
    lines += [f"  {name:<15}{task.summary}" for name, task in TASKS.items()]
    for title, section in _FLAG_SECTIONS.items():
        lines += [f"\n{title}:", *map(_format_flag_help, section)]
    return "\n".join([*lines, _format_flag_help(_FLAGFILE_SPEC)])


def parse_flags(arguments: Sequence[str]) -> dict[str, Any]:
    """Return, by name, the value of each flag that is in `arguments` or has a default.

    Raises:
        InputError: A flag is unknown, invalid, or in conflict with another flag.
    """
    flag_values = _define_flags()
    try:
        _, *positional = flag_values(["npp_jax", *expand_flag_files(arguments)])
    except flags.Error as error:
        # absl reports each failed validator on a separate line.
        raise InputError(f"{'; '.join(str(error).strip().splitlines())} (see --help)") from error
    if positional:
        raise InputError(
            f"'{positional[0]}' belongs to no flag; write --flag=value, in quotes if it has spaces"
        )
    return {
        spec.name: spec.parse(spec.name, value) if spec.parse else value
        for spec in _FLAG_SPECS
        if (value := flag_values[spec.name].value) is not None
    }


def _define_flags() -> flags.FlagValues:
    # absl's global registry would also accept the flags of every imported library.
    flag_values = flags.FlagValues()
    for spec in _FLAG_SPECS:
        spec.define(spec.name, spec.default, help=spec.help, flag_values=flag_values)
    flags.register_validator(
        "metrics",
        lambda names: names is None or (bool(names) and set(names) <= set(METRICS)),
        f"expected one or more of {', '.join(METRICS)}",
        flag_values,
    )
    flags.register_multi_flags_validator(
        HINT_FLAGS,
        lambda hints: sum(value is not None for value in hints.values()) <= 1,
        "--corners, --displacements and --planes each replace the search; specify only one",
        flag_values,
    )
    flags.register_multi_flags_validator(
        ["invert_mask", "mask"],
        lambda pair: not pair["invert_mask"] or pair["mask"] is not None,
        "--invert_mask requires --mask",
        flag_values,
    )
    return flag_values


def _format_flag_help(spec: _FlagSpec) -> str:
    return textwrap.fill(
        spec.help,
        _HELP_WIDTH,
        initial_indent=f"  --{spec.usage}".ljust(_HELP_INDENT),
        subsequent_indent=" " * _HELP_INDENT,
    )

"""Parsers for flags with structured values.

Each takes the flag's name and text, and raises an `InputError` that names the flag.
"""

import math
import os
import re
from typing import NamedTuple

from npp_jax.errors import InputError

type Points = list[tuple[float, float]]  # (x, y) in pixels.
type RegionKey = int | tuple[int, ...]  # A gray level or an RGB color in a layout image.

_NAMED_COLORS = {
    "black": "#000000",
    "white": "#ffffff",
    "grey": "#808080",
    "red": "#ff0000",
    "green": "#00ff00",
    "blue": "#0000ff",
    "yellow": "#ffff00",
    "cyan": "#00ffff",
    "magenta": "#ff00ff",
}


class PaintSpec(NamedTuple):
    """One value of --paint: a target region and the source of its texture."""

    region_key: RegionKey | None  # None selects the region of --mask.
    reference_path: str
    mask_path: str | None  # Selects a part of the reference image.
    group: int | None  # Selects a texture group of the reference image.


def parse_path(flag: str, text: str) -> str:
    """Return a non-empty path with `~` expanded, which shells do not do in --image=~/wall.jpg."""
    if not text:  # Usually an unset shell variable, which must not mean the current directory.
        raise InputError(f"--{flag} is empty; expected the path of a file or directory")
    return os.path.expanduser(text)


def parse_path_list(flag: str, text: str) -> list[str]:
    """Parse comma-separated paths. Spaces and quotes are part of a path."""
    return [parse_path(flag, path) for path in text.split(",")]


def parse_size(flag: str, text: str) -> tuple[int, int]:
    """Parse WIDTHxHEIGHT.

    >>> parse_size("cells", "8x6")
    (8, 6)
    """
    if not (match := re.fullmatch(r"([1-9]\d{0,5})[xX]([1-9]\d{0,5})", text)):
        raise InputError(f"--{flag} takes a width and a height, as in 8x6, not '{text}'")
    return int(match[1]), int(match[2])


def parse_margins(flag: str, text: str) -> tuple[int, ...]:
    """Parse LEFT,TOP,RIGHT,BOTTOM.

    >>> parse_margins("extend", "0,0,200,50")
    (0, 0, 200, 50)
    """
    if not re.fullmatch(r"\d{1,9}(, *\d{1,9}){3}", text):
        raise InputError(
            f"--{flag} takes four pixel counts, LEFT,TOP,RIGHT,BOTTOM, as in 0,0,200,0, "
            f"not '{text}'"
        )
    return tuple(map(int, text.split(",")))


def parse_corners(flag: str, text: str) -> Points:
    """Parse exactly four points."""
    if len(corners := _parse_points(text)) != 4:
        raise InputError(f"--{flag} takes eight numbers, x,y for each corner, not '{text}'")
    return corners


def parse_points(flag: str, text: str) -> Points:
    """Parse one or more points.

    >>> parse_points("select_points", "10,20,30.5,40")
    [(10.0, 20.0), (30.5, 40.0)]
    """
    if not (points := _parse_points(text)):
        raise InputError(f"--{flag} takes x,y for each point, as in 120,80,300,95, not '{text}'")
    return points


def parse_displacements(flag: str, text: str) -> list[Points] | str:
    """Parse semicolon-separated lattice bases, or return the path of an output of --task=detect.

    >>> parse_displacements("displacements", "16,0,0,12;8,0")
    [[(16.0, 0.0), (0.0, 12.0)], [(8.0, 0.0)]]
    """
    text = parse_path(flag, text)
    bases = [_parse_points(part) for part in text.split(";")]
    if all(len(basis) in (1, 2) for basis in bases):
        return bases
    if not os.path.exists(text):
        raise InputError(
            f"--{flag} takes x,y,x,y or x,y, or an output of --task=detect, not '{text}'"
        )
    return text


def parse_paint(text: str) -> PaintSpec:
    """Parse [REGION=]IMAGE[@GROUP or @MASK]. The name of an existing file is never split."""
    region, _, source = text.partition("=")
    region_key = None if os.path.isfile(text) or not source else _parse_region_key(region)
    source = parse_path("paint", text if region_key is None else source)
    reference_path, _, selector = (
        (source, "", "") if os.path.isfile(source) or "@" not in source else source.rpartition("@")
    )
    mask_path = None if not selector or selector.isdecimal() else parse_path("paint", selector)
    for path in filter(None, (reference_path, mask_path)):
        if not os.path.isfile(path):
            raise InputError(
                f"--paint={text}: {path} is not a file; expected IMAGE, IMAGE@GROUP or IMAGE@MASK, "
                f"after a region such as 3=, #ff8000= or {'=, '.join(_NAMED_COLORS)}="
            )
    group = int(selector) if selector.isdecimal() else None
    return PaintSpec(region_key, reference_path, mask_path, group)


def _parse_points(text: str) -> Points:
    """Parse pairs of finite numbers. Return no points if `text` contains anything else."""
    try:
        numbers = [float(token) for token in re.findall(r"[^\s,;()\[\]]+", text)]
        points = list(zip(numbers[::2], numbers[1::2], strict=True))
    except ValueError:
        return []
    return points if all(map(math.isfinite, numbers)) else []


def _parse_region_key(text: str) -> RegionKey | None:
    """Parse a color name, a hex color or a gray level. Return None for any other text."""
    text = _NAMED_COLORS.get(text.lower(), text.lower())
    if re.fullmatch(r"#[0-9a-f]{6}", text):
        return tuple(bytes.fromhex(text[1:]))
    return int(text) if text.isdecimal() else None

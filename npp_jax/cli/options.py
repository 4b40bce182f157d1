"""The options of one run: its flags, checked against its task."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from npp_jax.cli.commands.registry import AUXILIARY_IMAGE_FLAGS, HINT_FLAGS, TASKS, TaskSpec
from npp_jax.cli.flags import TASK_ARGUMENT_FLAGS, parse_flags
from npp_jax.cli.values import PaintSpec, Points, parse_paint
from npp_jax.config import METRICS, PRESETS, Config, override
from npp_jax.errors import InputError

_TASK_SPECIFIC_FLAGS = {flag for task in TASKS.values() for flag in task.accepted_flags}
_OUTPUT_FLAGS = tuple(dict.fromkeys(flag for task in TASKS.values() for flag in task.outputs))
_PAIRED_FLAGS = ("mask", "source", "select_mask", "truth", *AUXILIARY_IMAGE_FLAGS)
_SHORTCUT_SETTINGS = {"geometry": "search.geometry", "weights": "weights.folder"}  # By flag.


@dataclass(frozen=True)
class Options:
    """The validated flags. Paths are strings, because a trailing slash denotes a directory."""

    task: TaskSpec
    image_path: str
    # By flag: masks and other inputs of the image's size. --planes has keys planes.0, planes.1, ...
    paired_paths: dict[str, str]
    output_paths: dict[str, str]  # By flag.
    invert_mask: bool
    grow_mask: int
    corners: Points | None
    select_points: Points | None
    exclude_points: Points | None
    # For --displacements and --true_displacements: lattice bases, or an output path of `detect`.
    displacements: dict[str, list[Points] | str]
    checkpoint_directory: str | None
    model_path: str | None
    task_arguments: dict[str, Any]  # Keyword arguments for the library's task function.
    paints: list[PaintSpec]
    protocol: str | None
    metrics: tuple[str, ...]
    config: Config
    seed: int
    overwrite: bool
    debug: bool

    @property
    def has_selection(self) -> bool:
        """Whether --select_points or --select_mask is set."""
        return self.select_points is not None or "select_mask" in self.paired_paths


def parse_options(arguments: Sequence[str]) -> Options:
    """Parse the command-line `arguments`, which exclude the program name.

    Raises:
        InputError: A flag is invalid, is missing, or has no effect on the task.
    """
    flags = parse_flags(arguments)

    def select_flags(names: Iterable[str]) -> dict[str, Any]:
        return {name: flags[name] for name in names if name in flags}

    task = TASKS[flags["task"]]
    shortcuts = [
        f"{setting}={flags[flag]}" for flag, setting in _SHORTCUT_SETTINGS.items() if flag in flags
    ]
    config = override(PRESETS[flags["preset"]], shortcuts + flags["set"])
    _check_task_flags(flags, task, config)
    planes = {f"planes.{index}": path for index, path in enumerate(flags.get("planes", ()))}
    return Options(
        task=task,
        image_path=flags.get("image", ""),
        paired_paths=select_flags(_PAIRED_FLAGS) | planes,
        output_paths=select_flags(_OUTPUT_FLAGS),
        invert_mask=flags["invert_mask"],
        grow_mask=flags.get("grow_mask", 0),
        corners=flags.get("corners"),
        select_points=flags.get("select_points"),
        exclude_points=flags.get("exclude_points"),
        displacements=select_flags(["displacements", "true_displacements"]),
        checkpoint_directory=flags.get("checkpoints"),
        model_path=flags.get("model"),
        task_arguments=select_flags(TASK_ARGUMENT_FLAGS),
        paints=[parse_paint(text) for text in flags.get("paint", ())],
        protocol=flags.get("protocol"),
        metrics=tuple(flags.get("metrics", METRICS)),
        config=config,
        seed=flags["seed"],
        overwrite=flags["overwrite"],
        debug=flags["debug"],
    )


def _check_task_flags(flags: dict[str, Any], task: TaskSpec, config: Config) -> None:
    """Raise `InputError` if a required flag is missing or a flag has no effect on `task`."""
    task_flag = f"--task={flags['task']}"
    if missing := [flag for flag in (*task.required_flags, "output") if flag not in flags]:
        raise InputError(f"--{missing[0]} is missing; see --help")
    if unsupported := flags.keys() & (_TASK_SPECIFIC_FLAGS - task.accepted_flags):
        raise InputError(f"{task_flag} takes no --{min(unsupported)}")
    if "grow_mask" in flags and "mask" not in flags and not task.derives_mask:
        raise InputError(f"{task_flag} takes no --grow_mask without --mask")
    if flags.keys() & {"select_points", "select_mask"}:
        # `remove` still searches for a pattern, to fill the object.
        search_flags = ("geometry", *HINT_FLAGS) if flags["task"] == "segment" else ()
        if unused := flags.keys() & {"sensitivity", *search_flags}:
            raise InputError(f"--{min(unused)} has no effect on a selected object")
    elif "exclude_points" in flags:
        raise InputError("--exclude_points requires --select_points or --select_mask")
    if "geometry" in flags and not task.uses_geometry(config):
        raise InputError(
            f"{task_flag} takes no --geometry with --preset={flags['preset']} "
            f"(tasks.published={config.tasks.published})"
        )
    if "geometry" in flags and (hints := flags.keys() & HINT_FLAGS):
        raise InputError(f"--geometry has no effect with --{min(hints)}, which replaces the search")

"""Flag parsing and validation, without running a task."""

from pathlib import Path

import pytest

from npp_jax.cli.commands.registry import TASKS
from npp_jax.cli.flags import format_help
from npp_jax.cli.options import parse_options
from npp_jax.cli.values import PaintSpec, parse_paint
from npp_jax.config import GEOMETRIES, METRICS
from npp_jax.errors import InputError
from npp_jax.pipeline.texturing import WRAP_AXES

REQUIRED_FLAGS = {
    "edit": ["--image=a.png", "--paint=texture.png"],
    "render": ["--model=a.npp"],
    "mask": ["--image=a.png", "--protocol=dtd"],
    "evaluate": ["--image=a.png", "--truth=b.png"],
}
SEARCH_TASKS = {"complete", "remove", "remove_shadow", "segment", "remap", "tile", "detect"}


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("texture.png").touch()


def parse_task(task, *arguments):
    required = REQUIRED_FLAGS.get(task, ["--image=a.png"])
    return parse_options([f"--task={task}", *required, "--output=out", *arguments])


def find_accepting_tasks(*arguments):
    """Return the tasks that accept `arguments`. The others must say that they take no such flag."""
    accepting = set()
    for task in TASKS:
        try:
            parse_task(task, *arguments)
            accepting.add(task)
        except InputError as error:
            assert str(error).startswith(f"--task={task} takes no --")
    return accepting


@pytest.mark.parametrize(
    ("arguments", "additional_tasks"),
    [
        (["--preset=fast"], {"synthesize", "edit"}),
        (["--preset=paper"], {"classify"}),
        (["--set=tasks.published=true"], {"classify"}),
        (["--preset=paper", "--set=tasks.published=false"], {"synthesize", "edit"}),
    ],
)
def test_geometry_is_accepted_only_by_tasks_that_read_it(arguments, additional_tasks):
    assert find_accepting_tasks("--geometry=flat", *arguments) == SEARCH_TASKS | additional_tasks


@pytest.mark.parametrize(
    "hint", ["--corners=0,0,9,0,9,9,0,9", "--displacements=9,0", "--planes=a.png,b.png"]
)
def test_geometry_is_rejected_when_a_hint_replaces_the_search(hint):
    parse_task("complete", hint)
    with pytest.raises(InputError, match=f"--geometry has no effect with {hint.split('=')[0]}"):
        parse_task("complete", hint, "--geometry=flat")


@pytest.mark.parametrize("preset", ["--preset=fast", "--preset=paper"])
def test_grow_mask_is_accepted_only_with_a_mask_to_dilate(preset):
    assert find_accepting_tasks("--grow_mask=2", preset) == {"complete", "remove", "segment"}
    with_mask = find_accepting_tasks("--grow_mask=2", "--mask=m.png", preset)
    assert with_mask == TASKS.keys() - {"render", "mask"}


def test_enums_accept_every_value_of_the_library():
    for geometry in GEOMETRIES:
        assert parse_task("tile", f"--geometry={geometry}").config.search.geometry == geometry
    for wrap in WRAP_AXES:
        assert parse_task("tile", f"--wrap={wrap}").task_arguments == {"wrap": wrap}


def test_bounds_are_inclusive():
    for value in (0, 2**31 - 1):
        options = parse_task("complete", f"--seed={value}", f"--grow_mask={value}")
        assert options.seed == options.grow_mask == value
    for value in (0, 1):
        options = parse_task("remove", f"--sensitivity={value}")
        assert options.task_arguments == {"sensitivity": value}


def test_metrics_default_to_all_and_may_contain_spaces():
    assert parse_task("evaluate").metrics == METRICS
    assert parse_task("evaluate", "--metrics=ssim, psnr").metrics == ("ssim", "psnr")


@pytest.mark.parametrize(
    ("task", "arguments", "expected"),
    [
        ("fill", "", "--task=fill.*complete"),
        ("complete", "--preset=slow", "--preset=slow.*fast"),
        ("complete", "--geometry=round", "--geometry=round.*circular"),
        ("complete", "--grow_mask=-1", "--grow_mask=-1.*0, 2147483647"),
        ("complete", "--seed=2147483648", "--seed=2147483648.*0, 2147483647"),
        ("complete", "--seed=one", "--seed=one"),
        ("complete", "--mask=", "--mask is empty"),
        ("complete", "--planes=a.png,", "--planes is empty"),
        ("complete", "--corners=1,2,3,4", "eight numbers"),
        ("complete", "--displacements=1,2,3", "--displacements takes x,y,x,y"),
        ("complete", "--displacements=9,0 --planes=a.png", "specify only one"),
        ("complete", "--invert_mask", "--invert_mask requires --mask"),
        ("complete", "--invert_mask --displacements=9,0 --planes=a", "only one.*requires --mask"),
        ("complete", "--score=a.png", "takes no --score"),
        ("complete", "--set=fit.stepz=3", "fit.stepz"),
        ("remove", "--sensitivity=1.5", "--sensitivity=1.5"),
        ("tile", "--wrap=z", "--wrap=z.*both"),
        ("tile", "--convention=vulkan", "--convention=vulkan.*directx"),
        ("tile", "--size=0x9", "--size takes a width and a height"),
        ("edit", "--paint=red=missing.png", "missing.png is not a file"),
        ("mask", "--protocol=other", "--protocol=other.*dtd"),
        ("evaluate", "--metrics=psnr,mse", "--metrics.*mse.*ssim"),
        ("evaluate", "--metrics=", "--metrics.*one or more"),
    ],
)
def test_invalid_flag_gives_a_one_line_error(task, arguments, expected):
    with pytest.raises(InputError, match=expected) as raised:
        parse_task(task, *arguments.split())
    assert "\n" not in str(raised.value)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Red=texture.png", PaintSpec((255, 0, 0), "texture.png", None, None)),
        ("#FF8000=texture.png@3", PaintSpec((255, 128, 0), "texture.png", None, 3)),
        ("7=texture.png@texture.png", PaintSpec(7, "texture.png", "texture.png", None)),
        ("red=a@2", PaintSpec(None, "red=a@2", None, None)),
    ],
)
def test_paint_syntax(text, expected):
    Path("red=a@2").touch()
    assert parse_paint(text) == expected


def test_flag_file_merges_with_later_flags_and_tilde_expands(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    Path("short.flags").write_text("# A comment.\n--set=fit.steps=7\n--set=fit.batch=9\n")
    options = parse_task("complete", "--flagfile=short.flags", "--set=fit.steps=8", "--image=~/a")
    assert (options.config.fit.steps, options.config.fit.batch) == (8, 9)
    assert options.image_path == str(tmp_path / "a")


def test_help_lists_every_task_and_task_flag():
    help_text = format_help()
    for name, task in TASKS.items():
        assert f"\n  {name} " in help_text
        assert all(f"\n  --{flag}" in help_text for flag in task.accepted_flags)

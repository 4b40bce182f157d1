"""Selection from arrays and from the command line, with a stand-in for the SAM network.

The stand-in segments flat colors, and has the faults of SAM that selection must correct: coarse
cells, pinholes, nested answers to a click, and the background as its answer to a loose box.
"""

from types import SimpleNamespace

import cv2
import numpy as np
import pytest
from PIL import Image

import npp_jax
from npp_jax import InputError, embed_image, select_object
from npp_jax.cli.options import parse_options
from npp_jax.cli.request_digest import compute_request_digest
from npp_jax.main import main
from npp_jax.pipeline.selection import embedding, windows
from npp_jax.pretrained.sam_decoder import PointLabel

SHAPE = (384, 512)
BACKGROUND, BODY, HANDLE = 255, 150, 40  # Gray levels. A handle is a part of the body it touches.


def decode_flat_colors(_, features, points, labels):
    parts = np.digitize(features.stride4, [0.35, 0.8])  # 0 is a handle, 1 a body.
    side = len(parts)
    objects = cv2.connectedComponents(np.uint8(parts < 2))[1]
    cells = np.int32((points + 1) / 2 * side).clip(0, side - 1)
    whole, part, iou = np.zeros((side, side), bool), np.zeros((side, side), bool), 0.95
    if PointLabel.BOX_TOP_LEFT in labels:
        (left, top), (right, bottom) = cells[labels >= PointLabel.BOX_TOP_LEFT][:2]
        box = np.s_[top : bottom + 1, left : right + 1]
        counts = np.bincount(objects[box].ravel(), minlength=2)
        if counts[1:].max() > 0.2 * counts.sum():
            whole = part = objects == 1 + counts[1:].argmax()
        else:
            whole[box] = part[box] = objects[box] == 0
            iou = 0.55
    for x, y in cells[labels == PointLabel.FOREGROUND]:
        whole = whole | (objects == objects[y, x])
        part = part | ((objects == objects[y, x]) & (parts == parts[y, x]))
    for x, y in cells[labels == PointLabel.BACKGROUND]:
        part = part & (parts != parts[y, x])
    logits = np.stack(
        [
            16 * cv2.blur(np.float32(mask), (3, 1)) - 8 + 4 * (2 * np.float32(mask) - 1)
            for mask in (part, whole, part, part)
        ]
    )
    pinholes = logits[:, 5::11, 5::11]
    pinholes[pinholes == 12] = -0.5
    return logits / 2, np.float32([iou, iou - 0.05, iou, iou])


@pytest.fixture(autouse=True)
def calls(monkeypatch):
    """Install the stand-in, at half of SAM's resolution, and count its calls."""
    counts = {"encode": 0, "decode": 0}

    def encode_image(_, rgb):
        counts["encode"] += 1
        assert rgb.dtype == np.float32 and rgb.shape[2] == 3 and 0 <= rgb.min() <= rgb.max() < 1.01
        return SimpleNamespace(stride4=rgb[2::4, 2::4, 0])

    def decode_masks(*arguments):
        counts["decode"] += 1
        return decode_flat_colors(*arguments)

    network = SimpleNamespace(encoder=None, decoder=None)
    monkeypatch.setattr("npp_jax.tasks.select_object.load_sam", lambda _: network)
    monkeypatch.setattr(embedding, "encode_image", encode_image)
    monkeypatch.setattr(embedding, "decode_masks", decode_masks)
    monkeypatch.setattr(windows, "IMAGE_INPUT_SIDE", 512)
    return counts


def make_box(left, top, right, bottom, shape=SHAPE):
    mask = np.zeros(shape, bool)
    mask[top:bottom, left:right] = True
    return mask


def make_disk(x, y, radius, shape=SHAPE):
    return cv2.circle(np.zeros(shape, np.uint8), (x, y), radius, 1, cv2.FILLED).view(bool)


MUG, GRIP, BALL = make_box(81, 122, 183, 251), make_box(183, 161, 226, 203), make_disk(381, 190, 53)
SCENE = np.uint8(np.select([MUG | BALL, GRIP], [BODY, HANDLE], BACKGROUND))
MUG_POINT, GRIP_POINT, BALL_POINT = (130, 180), (207, 182), (381, 190)


def assert_same_mask(actual, expected, min_iou=0.98):
    assert actual.dtype == bool
    assert (actual & expected).sum() >= min_iou * (actual | expected).sum()


def test_click_selects_the_whole_object_without_pinholes():
    selection = select_object(SCENE, select_points=MUG_POINT)
    assert_same_mask(selection.mask, MUG | GRIP)
    assert cv2.connectedComponents(np.uint8(~selection.mask), connectivity=4)[0] == 2
    np.testing.assert_allclose(selection.boxes, [[81, 122, 226, 251]], atol=1)
    assert selection.confidences == pytest.approx([0.9])


def test_clicks_on_separate_objects_select_each():
    selection = select_object(SCENE, select_points=[MUG_POINT, BALL_POINT, GRIP_POINT])
    assert_same_mask(selection.mask, MUG | GRIP | BALL)
    assert selection.summary().startswith("2 objects")


def test_exclusion_deselects_only_its_part():
    mask = select_object(
        SCENE, select_points=[MUG_POINT, BALL_POINT], exclude_points=[GRIP_POINT, (5, 5)]
    ).mask
    assert_same_mask(mask, MUG | BALL, 0.97)


def test_exclusion_on_the_boundary_keeps_the_object():
    mask = select_object(SCENE, make_box(320, 130, 440, 250), exclude_points=(431, 190)).mask
    assert_same_mask(mask, BALL, 0.95)
    assert not mask[190, 431]


def test_click_beyond_the_boundary_does_not_select_the_background():
    mask = select_object(SCENE, select_points=[BALL_POINT, (439, 190)]).mask
    assert mask[190, 439] and mask.mean() < 0.1


@pytest.mark.parametrize(
    ("select_mask", "expected"),
    [
        (make_box(320, 130, 440, 250), BALL),
        (make_box(250, 60, 505, 340), BALL),
        (make_disk(381, 190, 80) & ~make_disk(381, 190, 76), BALL),
        (make_box(360, 185, 400, 195), BALL),
        (make_box(70, 110, 240, 260) | make_box(320, 130, 440, 250), MUG | GRIP | BALL),
        (make_box(70, 110, 445, 260), MUG | GRIP | BALL),
        (make_box(320, 130, 440, 250) | make_box(100, 150, 101, 151), BALL),
    ],
    ids=["box", "loose_box", "loop", "stroke", "two_boxes", "shared_box", "stray_pixel"],
)
def test_loose_mask_selects_its_objects(select_mask, expected):
    assert_same_mask(select_object(SCENE, select_mask).mask, expected)


def test_empty_prompt_selects_nothing(calls):
    selection = select_object(SCENE, np.zeros(SHAPE, bool), select_points=[])
    assert not selection.mask.any() and selection.boxes.shape == (0, 4) and not calls["encode"]


def test_large_image_has_exact_edges_and_a_crop_for_its_small_object(calls):
    shape = (1500, 2100)
    large, small = make_disk(600, 700, 401, shape), make_disk(2060, 1200, 21, shape)
    image = np.where(large | small, np.uint8(BODY), np.uint8(BACKGROUND))
    mask = select_object(image, select_points=[(600, 700), (2060, 1200)]).mask
    assert calls["encode"] == 2
    assert_same_mask(mask[:, :1500], large[:, :1500], 0.995)  # A cell is 16 pixels wide.
    assert_same_mask(mask[:, 1500:], small[:, 1500:], 0.97)
    mask = select_object(image, make_box(2030, 1170, 2090, 1230, shape)).mask
    assert calls["encode"] == 3  # A small region needs no embedding of the whole image.
    assert_same_mask(mask, small, 0.97)


def test_growing_click_list_reuses_earlier_work_and_matches_a_fresh_call(calls):
    embedded, points = embed_image(SCENE), [MUG_POINT, BALL_POINT, GRIP_POINT]
    for count, expected_decodes in ((1, 1), (2, 1), (3, 0), (1, 0)):
        calls["decode"] = 0
        select_object(embedded, select_points=points[:count]).mask[:] = True
        assert calls == {"encode": 1, "decode": expected_decodes}
    cached, fresh = (select_object(each, select_points=points) for each in (embedded, SCENE))
    np.testing.assert_array_equal(cached.mask, fresh.mask)


def test_cache_discards_the_least_recently_used_prompt(calls, monkeypatch):
    monkeypatch.setattr(embedding, "_PROMPT_CAPACITY", 2)
    embedded = embed_image(SCENE)
    for point, expected_decodes in zip(
        (MUG_POINT, BALL_POINT, MUG_POINT, GRIP_POINT, MUG_POINT, BALL_POINT),
        (1, 1, 0, 1, 0, 1),
        strict=True,
    ):
        calls["decode"] = 0
        select_object(embedded, select_points=point)
        assert calls["decode"] == expected_decodes


@pytest.mark.parametrize(
    "image",
    [
        np.dstack([SCENE] * 3),
        SCENE * np.uint16(16),
        SCENE * np.int16(100),
        np.float16(SCENE / 255),
        np.dstack([SCENE * 40.0] * 3),
    ],
    ids=["rgb", "12_bit", "int16", "float16", "radiance"],
)
def test_selection_does_not_depend_on_the_sample_type(image):
    assert_same_mask(select_object(image, select_points=BALL_POINT).mask, BALL)


@pytest.mark.filterwarnings("error")
def test_transparent_and_non_finite_pixels_are_not_selected():
    image = np.float32(np.dstack([SCENE / 255, np.ones(SHAPE)]))
    image[160, 380, 1], image[200, 432, 0], image[210, 380, 0] = 0, np.inf, np.nan
    mask = select_object(image, select_points=BALL_POINT).mask
    assert_same_mask(mask, BALL)
    assert not mask[[160, 200, 210], [380, 432, 380]].any()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"exclude_points": (1, 1)}, "select_points or select_mask is required"),
        ({"select_points": (1, 2, 3)}, r"select_points must have shape .* not \(3,\)"),
        ({"select_points": [(1, 2), (3,)]}, "select_points must be"),
        ({"select_points": (512, 0)}, r"select_points has \(512, 0\), outside the 512x384"),
        ({"select_points": (1, 1), "exclude_points": (np.nan, 0)}, "exclude_points has"),
        ({"select_mask": np.ones((9, 9), bool)}, "select_mask is 9x9"),
    ],
)
def test_invalid_prompt_raises_input_error(arguments, message):
    for task in (select_object, npp_jax.segment):
        with pytest.raises(InputError, match=message):
            task(SCENE, **arguments)


def test_segment_grows_the_selection_within_its_mask():
    top_half = make_box(0, 0, 512, 190)
    result = npp_jax.segment(SCENE, top_half, select_points=BALL_POINT, grow=10)
    assert_same_mask(result.mask, make_disk(381, 190, 63) & top_half, 0.97)
    assert_same_mask(result.score > 0, BALL & top_half)


def test_command_pairs_a_directory_of_selections(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    cases = {"a": (make_box(320, 130, 440, 250), BALL), "b": (make_box(70, 110, 240, 260), MUG)}
    for directory in ("images", "boxes"):
        (tmp_path / directory).mkdir()
    for name, (box, _) in cases.items():
        Image.fromarray(SCENE).save(f"images/{name}.png")
        Image.fromarray(box).save(f"boxes/{name}_mask.png")
    flags = ["--image=images", "--select_mask=boxes", "--exclude_points=207,182", "--output=out"]
    assert main(["--task=segment", *flags]) == 0
    for name, (_, expected) in cases.items():
        assert_same_mask(np.array(Image.open(f"out/{name}.png")) > 0, expected, 0.96)


def test_request_digest_depends_on_the_clicks():
    flags = ["--task=remove", "--image=a.png", "--output=b.png", "--select_points=1,2"]
    digests = {
        compute_request_digest(parse_options([*flags, *extra]), {})
        for extra in ([], ["--select_points=1,3"], ["--exclude_points=1,3"])
    }
    assert len(digests) == 3


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--exclude_points=1,2"], "requires --select_points or --select_mask"),
        (["--select_points=1,2,3"], "takes x,y for each point"),
        (["--select_points=1,2", "--sensitivity=1"], "--sensitivity has no effect"),
        (["--select_mask=m.png", "--geometry=flat"], "--geometry has no effect"),
        (["--select_points=1,2", "--task=tile"], "takes no --select_points"),
    ],
)
def test_conflicting_flags_raise_input_error(flags, message):
    with pytest.raises(InputError, match=message):
        parse_options(["--task=segment", "--image=a.png", "--output=b.png", *flags])


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("shape", [(16, 16), (16, 5000), (1700, 40)])
def test_prompts_at_the_corners_of_a_flat_image_are_obeyed(shape):
    image, corner = np.zeros(shape, np.float32), (shape[1] - 0.1, shape[0] - 0.1)
    mask = select_object(image, select_points=(-0.5, -0.5), exclude_points=corner).mask
    assert mask[0, 0] and not mask[-1, -1]
    for select_mask in (np.ones(shape, bool), make_box(0, 0, 1, 1, shape)):
        assert select_object(image, select_mask).mask.shape == shape

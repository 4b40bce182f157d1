"""Grouping, with a small backbone that has random weights."""

import functools

import numpy as np
import pytest
import scenes
import tiny
from PIL import Image
from scipy.special import erf, softmax

from npp_jax import FAST, InputError, group, override, synthesize
from npp_jax.files.weights import load_dino
from npp_jax.main import main
from npp_jax.pipeline import grouping
from npp_jax.pretrained import dino
from npp_jax.pretrained.vgg import normalize_imagenet
from npp_jax.texture.superpixels import build_superpixel_graph

X, Y = scenes.make_coordinates((72, 96))
SKY = X > 58 + 0.3 * (Y - 36)
IMAGE = scenes.add_sensor_noise(
    np.where(SKY[..., None], [0.45, 0.65, 0.95], scenes.render_gravel(SKY.shape))
)
DISC = np.hypot(X - 50, Y - 36) < 30


@pytest.fixture(scope="module")
def weights_directory(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(grouping, "_PATCH_COUNT", 48)
        yield tiny.write_dino(tmp_path_factory.mktemp("weights"))


@pytest.fixture
def config(weights_directory):
    return override(FAST, [f"weights.folder={weights_directory}"])


@pytest.fixture
def run_group(config):
    return functools.partial(group, config=config)


def test_backbone_matches_reference_transformer_on_known_patches(weights_directory):
    arrays, image = (
        tiny.make_dino_arrays(),
        np.random.default_rng(0).random((42, 42, 3), np.float32),
    )
    known = np.arange(9).reshape(3, 3) != 5

    def apply_dense(name, x):
        return x @ arrays[f"{name}.weight"].reshape(12, -1).T + arrays[f"{name}.bias"]

    def apply_layer_norm(name, x):
        x = (x - x.mean(1, keepdims=True)) / np.sqrt(x.var(1, keepdims=True) + 1e-6)
        return x * arrays[f"{name}.weight"] + arrays[f"{name}.bias"]

    patches = normalize_imagenet(image).reshape(3, 14, 3, 14, 3).transpose(0, 2, 4, 1, 3)
    x = apply_dense("embeddings.patch_embeddings.projection", patches.reshape(9, -1))
    x = np.r_[arrays["embeddings.cls_token"][0], x] + arrays["embeddings.position_embeddings"][0]
    x = x[np.append(True, known)]
    for block in (f"encoder.layer.{index}" for index in range(dino.DEPTH)):
        parts = (
            np.split(
                apply_dense(
                    f"{block}.attention.attention.{name}", apply_layer_norm(f"{block}.norm1", x)
                ),
                6,
                1,
            )
            for name in ("query", "key", "value")
        )
        heads = np.hstack(
            [softmax(q @ k.T / 2**0.5, 1) @ v for q, k, v in zip(*parts, strict=True)]
        )
        x += arrays[f"{block}.layer_scale1.lambda1"] * apply_dense(
            f"{block}.attention.output.dense", heads
        )
        h = apply_dense(f"{block}.mlp.fc1", apply_layer_norm(f"{block}.norm2", x))
        h = apply_dense(f"{block}.mlp.fc2", h * (1 + erf(h / 2**0.5)) / 2)
        x += arrays[f"{block}.layer_scale2.lambda1"] * h

    # A budget of 11 tokens for 9 patches exercises the padding.
    actual = dino.extract_patch_features(
        load_dino(weights_directory), image, known.repeat(14, 0).repeat(14, 1), 11
    )
    np.testing.assert_allclose(actual[known], x[1:], atol=1e-3)


def test_graph_edges_are_exactly_the_adjacent_superpixels():
    patches = np.random.default_rng(0).random((4, 5, 6), np.float32)
    graph = build_superpixel_graph(IMAGE / np.float32(255), DISC, patches, 30)
    adjacent_pairs = set()
    for y, x in np.argwhere(DISC):
        for other in ((y + 1, x), (y - 1, x), (y, x + 1), (y, x - 1)):
            if DISC[other] and graph.superpixel_labels[other] != graph.superpixel_labels[y, x]:
                adjacent_pairs.add((graph.superpixel_labels[y, x], graph.superpixel_labels[other]))
    assert set(map(tuple, graph.edges.T)) == adjacent_pairs
    assert graph.areas.sum() == DISC.sum()


def test_two_textures_split_along_low_weight_edges(run_group):
    result = run_group(IMAGE, groups=2)
    assert (result.labels == SKY).mean() > 0.98
    sides = SKY[*np.rint(result.edges[..., ::-1].T).astype(int)]
    crossing = sides[0] != sides[1]
    assert np.median(result.weights[crossing]) < 0.2 < 0.8 < np.median(result.weights[~crossing])


@pytest.mark.parametrize("groups", [1, 7])
def test_labels_are_sorted_by_decreasing_area(run_group, groups):
    result = run_group(IMAGE, groups=groups)
    areas = np.bincount(result.labels.ravel())
    assert result.labels.dtype == np.uint8 and len(areas) == result.found <= groups
    assert (np.diff(areas) <= 0).all() and areas.all()


def test_masked_transparent_and_nan_pixels_are_unlabeled_and_ignored(run_group):
    labels = run_group(IMAGE, DISC).labels
    np.testing.assert_array_equal(labels == 255, ~DISC)
    other = np.where(DISC[..., None], IMAGE, np.uint8([255, 0, 255]))
    np.testing.assert_array_equal(run_group(other, DISC).labels, labels)
    np.testing.assert_array_equal(
        run_group(np.dstack([other, DISC * np.uint8(255)])).labels, labels
    )
    nan_labels = run_group(np.where(DISC[..., None], IMAGE / 255, np.nan), groups=2).labels
    np.testing.assert_array_equal(nan_labels == 255, ~DISC)


@pytest.mark.parametrize(
    "image",
    [IMAGE[..., 2], IMAGE * np.uint16(257), np.dstack([255 - IMAGE, 0 * IMAGE[..., 0]])],
    ids=["gray", "uint16", "cmyk"],
)
def test_each_pixel_format_gives_the_same_two_regions(run_group, image):
    assert (run_group(image, groups=2, has_alpha=False).labels == SKY).mean() > 0.97


def test_downsampled_image_gets_full_resolution_labels(run_group, monkeypatch):
    monkeypatch.setattr("npp_jax.pipeline.default.grouping._WORKING_SIDE", 64)
    image, sky = (each.repeat(3, 0).repeat(3, 1) for each in (IMAGE, SKY))
    assert (run_group(image, groups=2).labels == sky).mean() > 0.97


@pytest.mark.parametrize(
    ("image", "mask"),
    [
        (IMAGE[:16, :16], None),
        (np.zeros((16, 400), np.uint8), None),
        (IMAGE, (X % 30 < 8) & (Y % 30 < 8)),
        (IMAGE, Y == 9),
    ],
    ids=["smallest", "flat strip", "islands", "line"],
)
def test_degenerate_inputs_are_fully_labeled(run_group, image, mask):
    labels = run_group(image, mask, groups=64).labels
    np.testing.assert_array_equal(labels < 64, True if mask is None else mask)


def test_error_messages_name_the_invalid_value(run_group, config, tmp_path):
    with pytest.raises(InputError, match="groups is 0"):
        run_group(IMAGE, groups=0)
    with pytest.raises(InputError, match="invert the mask"):
        run_group(IMAGE, np.zeros_like(DISC))
    with pytest.raises(InputError, match="no group 255; valid indices are 0 to 1"):
        synthesize(IMAGE, DISC, group=255, groups=2, config=config)
    tiny.save_file(tiny.make_vgg_arrays(), tmp_path / "dinov2_small.safetensors")
    with pytest.raises(InputError, match="not the weights of DINOv2"):
        load_dino(str(tmp_path))


def test_cli_writes_label_image_and_report(weights_directory, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    Image.fromarray(IMAGE).save("image.png")
    files = ["--image=image.png", "--output=groups.png", "--report=report.png"]
    assert main(["--task=group", "--groups=2", f"--weights={weights_directory}", *files]) == 0
    assert "2 groups" in capsys.readouterr().out
    assert (np.array(Image.open("groups.png")) == SKY).mean() > 0.98
    _, weak, strong = np.array_split(np.array(Image.open("report.png")).astype(int), 3, 1)
    line_pixel_counts = [(panel[..., 1] - panel[..., 0] > 120).sum() for panel in (weak, strong)]
    assert 0 < line_pixel_counts[0] < line_pixel_counts[1]

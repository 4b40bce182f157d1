"""The paper's generator: its parts against NumPy, one shared small model, and its tasks."""

import dataclasses

import jax
import numpy as np
import pytest
import scenes
import tiny
from PIL import Image
from scipy.special import softmax

from npp_jax import PAPER, InputError, Paint, edit, group, override, synthesize
from npp_jax.imaging.input_image import validate_image
from npp_jax.main import main
from npp_jax.pipeline.grouping import make_grouping_crop
from npp_jax.pretrained.vgg import build_vgg
from npp_jax.texture.generator import losses, model, rendering, training
from npp_jax.texture.generator.data import make_generator_data
from npp_jax.texture.generator.decoder import generate_noise, make_window_grid
from npp_jax.texture.generator.discriminator import Discriminator
from npp_jax.texture.generator.grouper import aggregate_neighbors
from npp_jax.texture.generator.waves import find_dominant_waves
from npp_jax.texture.superpixels import build_superpixel_graph

SIZES = {"superpixels": 16, "code": 8, "waves": 4, "widths": "6,6", "critic_widths": 4}
LOSSES = {"gram_blocks": 1, "lpips_blocks": 1, "crop": 16, "rebuilt_crop": 16}
TRAINING = {"batch": 1, "steps": 200, "learning_rate": 0.01}
SETTINGS = [f"generator.{name}={value}" for name, value in (SIZES | LOSSES | TRAINING).items()]

# Gray gravel on the left (group 0) and flat blue on the right (group 1), with a disk masked out.
X, Y = scenes.make_coordinates((48, 64))
IS_BLUE, MASK = X >= 40, np.hypot(X - 30, Y - 24) > 5
IMAGE = scenes.add_sensor_noise(
    np.where(IS_BLUE[..., None], [0.2, 0.4, 0.9], scenes.render_gravel(X.shape))
)


@pytest.fixture(scope="module")
def config(tmp_path_factory):
    """The paper preset with a small generator, random pretrained weights and fast compilation."""
    directory = tmp_path_factory.mktemp("weights")
    tiny.write_dino(directory)
    step = tiny.jit_unoptimized(training.apply_generator_step.__wrapped__, static_argnames="config")
    decode = tiny.jit_unoptimized(model.decode_window, static_argnames=("side", "config"))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(training, "apply_generator_step", step)
        patch.setattr(rendering, "_decode_window_jit", decode)
        patch.setattr(rendering, "_WINDOW_SIDE", 32)
        yield override(PAPER, [*SETTINGS, f"weights.folder={tiny.write_vgg(directory)}"])


@pytest.fixture(scope="module")
def generator(config):
    """A trained generator. The backbone features are constant, so it groups by color."""
    image, settings = IMAGE / np.float32(255), config.generator
    graph = build_superpixel_graph(image, MASK, np.zeros((3, 4, 12), np.float32), 16)
    data = make_generator_data(image, MASK, graph, 2, build_vgg(tiny.make_vgg_arrays()), settings)
    *_, (params, _) = training.iterate_generator_training(data, settings)
    return rendering.Generator(params, model.compute_groups(params, data, settings), data, settings)


def get_gravel_index(generator):
    return int(generator.groups.memberships[generator.data.superpixel_labels[24, 10]].argmax())


def synthesize_image(config, size=(50, 37), **options):
    return synthesize(IMAGE, MASK, size=size, groups=2, config=config, **options).image


def test_training_that_diverges_to_a_finite_loss_raises(generator, monkeypatch):
    loss_values = iter(4.0 ** np.arange(20))
    monkeypatch.setattr(
        training, "apply_generator_step", lambda *state, config: (*state[:2], next(loss_values))
    )
    settings = dataclasses.replace(generator.config, steps=20)
    with pytest.raises(InputError, match=r"diverged.*generator\.learning_rate"):
        list(training.iterate_generator_training(generator.data, settings))


def test_neighbors_are_weighted_by_softmax_of_cosine_similarity():
    rng = np.random.default_rng(0)
    features, adjacency = (
        rng.normal(size=(6, 4)),
        (rng.random((6, 6)) < 0.5) | np.eye(6, dtype=bool),
    )
    normalized = features / np.linalg.norm(features, axis=1, keepdims=True)
    expected = softmax(np.where(adjacency, 8 * normalized @ normalized.T, -np.inf), 1) @ features
    actual = tiny.jit_unoptimized(aggregate_neighbors)(features, np.argwhere(adjacency).T)
    np.testing.assert_allclose(actual, expected, atol=1e-5)


def test_dominant_wave_matches_frequency_and_phase_of_region():
    stripes = np.sin(2 * np.pi * (X / 8 + Y / 16 + 0.3))
    image = np.where(IS_BLUE, 9 * np.sin(Y), stripes)[..., None]
    frequencies, phases = find_dominant_waves(image, ~IS_BLUE, count=4, stride=2)
    wave = np.sin(2 * np.pi * (np.dstack([Y, X]) @ frequencies[0] + phases[0]))
    np.testing.assert_allclose(wave, stripes, atol=0.1)


def test_noise_is_white_and_gaussian():
    @tiny.jit_unoptimized
    def sample_window(seed):
        return generate_noise(seed, model.NO_WRAP, make_window_grid(-50, (99, 99)), level=0)

    first, second = (np.asarray(sample_window(seed)) for seed in np.uint32([0, 1]))
    shifted = [np.roll(first, 1, axis) for axis in range(3)]
    samples = np.reshape([first, second, *shifted], (5, -1))
    np.testing.assert_allclose(np.cov(samples), np.eye(5), atol=0.03)
    assert (first**4).mean() == pytest.approx(3, abs=0.2)


def test_discriminator_ignores_pixels_outside_mask(generator):
    discriminate, params = (
        tiny.jit_unoptimized(Discriminator((4,)).apply),
        generator.params.discriminator,
    )
    images = np.random.default_rng(0).random((1, 16, 16, 3))
    masks = np.float32(X[None, :16, :16, None] < 8)
    scores, weights = discriminate(params, images, masks)
    np.testing.assert_array_equal(discriminate(params, images * masks, masks)[0], scores)
    assert np.ptp(scores) > 0
    assert np.asarray(weights)[:, :, :4].sum() == pytest.approx(1, 1e-4)


def test_training_updates_every_parameter(generator):
    initial = model.init_generator_params(
        generator.data, np.random.default_rng(0), generator.config
    )
    for before, after in zip(*map(jax.tree.leaves, (initial, generator.params)), strict=True):
        assert (before != np.asarray(after)).any()


@pytest.fixture(scope="module")
def differentiate_masks(generator):
    """A function that differentiates the gravel's synthesis loss with the texture codes fixed.

    It replaces the fraction `blend` of the memberships with `replacement`, and returns the
    gradients for the grouper's parameters and for the memberships.
    """
    data, settings = generator.data, generator.config
    example = losses.sample_training_example(np.random.default_rng(0), data, settings)
    example = example._replace(group_quantile=np.float32(0.999 * get_gravel_index(generator)))

    def compute_loss(grouper, replacement, blend, discriminator):
        params = generator.params._replace(grouper=grouper, discriminator=discriminator)
        memberships = model.compute_groups(params, data, settings).memberships
        groups = generator.groups._replace(
            memberships=(1 - blend) * memberships + blend * replacement
        )
        return losses.compute_synthesis_loss(params, groups, data, example, settings)

    differentiate = tiny.jit_unoptimized(jax.grad(compute_loss, (0, 1)))

    def compute_gradients(replacement, blend, has_discriminator=True):
        # With zero parameters, the discriminator's scores do not depend on its input.
        discriminator = jax.tree.map(
            lambda array: array * has_discriminator, generator.params.discriminator
        )
        return differentiate(generator.params.grouper, replacement, blend, discriminator)

    return compute_gradients


def test_style_and_adversarial_losses_reach_grouper_through_masks(generator, differentiate_masks):
    uniform = np.full(generator.groups.memberships.shape, 0.5, np.float32)
    style, total = (
        differentiate_masks(uniform, 0.5, has_discriminator)[0]["params"]["center_offsets"]
        for has_discriminator in (False, True)
    )
    assert np.abs(style).max() > 0
    assert np.abs(total - style).max() > 1e-4 * np.abs(style).max()


def test_synthesis_gradient_removes_other_texture_from_mask(generator, differentiate_masks):
    index = get_gravel_index(generator)
    is_gravel = np.asarray(generator.groups.memberships).argmax(1) == index
    uniform = np.full((len(is_gravel), 2), 0.5, np.float32)
    gradient = np.asarray(differentiate_masks(uniform, 1.0)[1])[:, index]
    assert gradient[is_gravel].sum() < 0 < gradient[~is_gravel].sum()


@pytest.mark.parametrize("scale", [1, 1e-3])
def test_fading_mask_does_not_reduce_synthesis_loss(generator, differentiate_masks, scale):
    memberships = np.float32(scale * (0.2 + 0.6 * np.asarray(generator.groups.memberships)))
    # These terms sum to the derivative with respect to the logarithm of the mask's scale.
    terms = memberships * np.asarray(differentiate_masks(memberships, 1.0)[1])
    assert abs(terms.sum()) < 1e-3 * np.abs(terms).sum()


def test_default_side_gives_photos_the_shorter_edge_of_the_paper():
    for shape in [(600, 800), (900, 600)]:
        image = validate_image(np.zeros((*shape, 3), np.uint8))
        crop, _ = make_grouping_crop(image, None, PAPER.generator.side)
        assert 224 <= min(crop.known.shape) <= 268


def test_divergence_raises_input_error(generator):
    data = generator.data._replace(color_std=0 * generator.data.color_std)
    with pytest.raises(InputError, match="diverged before step 10"):
        list(training.iterate_generator_training(data, generator.config))


def test_texture_depends_on_seed_but_not_on_size(generator):
    index = get_gravel_index(generator)
    small, large, reseeded = (
        generator.render_texture(index, shape, model.NO_WRAP, seed)
        for shape, seed in [((37, 50), 0), ((70, 90), 0), ((37, 50), 1)]
    )
    np.testing.assert_array_equal(small, large[:37, :50])
    assert np.abs(reseeded - small).mean() > 0.02


def test_texture_repeats_with_period_across_windows(generator):
    # Each repeat has a different offset in the 32-pixel windows, so a seam would break equality.
    texture = generator.render_texture(get_gravel_index(generator), (60, 66), np.int32([20, 22]), 0)
    np.testing.assert_allclose(texture, np.tile(texture[:20, :22], (3, 3, 1)), atol=1e-4)
    assert texture.std((0, 1)).min() > 0.01


def test_group_segments_and_reconstructs_image_regardless_of_masked_pixels(config):
    result = group(IMAGE, MASK, groups=2, config=config, seed=5)
    assert (result.labels == np.where(MASK, IS_BLUE, 255)).mean() > 0.95
    assert np.abs(result.reconstruction - IMAGE.astype(int))[IS_BLUE].mean() < 15
    modified = group(np.where(MASK[..., None], IMAGE, np.uint8(255)), MASK, groups=2, config=config)
    np.testing.assert_array_equal(modified.reconstruction, result.reconstruction)


def test_synthesize_matches_color_and_contrast_of_each_group(config):
    gravel, blue = (synthesize_image(config, group=index) for index in (0, 1))
    for texture, region in [(gravel, ~IS_BLUE & MASK), (blue, IS_BLUE)]:
        assert texture.shape == (37, 50, 3) and texture.dtype == np.uint8
        np.testing.assert_allclose(texture.mean((0, 1)), IMAGE[region].mean(0), atol=20)
    assert gravel.std((0, 1)).mean() > 2 * blue.std((0, 1)).mean()


def test_synthesize_wraps_only_requested_axis(config):
    wrapped, unwrapped = (
        synthesize_image(config, (37, 151), group=0, wrap=wrap).astype(float) for wrap in "xy"
    )
    column_differences = np.abs(wrapped - np.roll(wrapped, 1, 1)).mean((0, 2))
    assert column_differences[0] < 1.1 * column_differences[1:].max()
    assert np.abs(unwrapped[:, 0] - unwrapped[:, -1]).mean() > 1.2 * column_differences[0]


def test_edit_paints_each_region_with_its_group(config):
    paints = [Paint(Y < 24, IMAGE, MASK, 1), Paint(Y >= 24, IMAGE, MASK, 0)]
    edited = edit(IMAGE, paints, keep_shading=False, groups=2, config=config).image.astype(int)
    blue_minus_red = edited[..., 2] - edited[..., 0]
    assert blue_minus_red[:24].mean() > 100 and blue_minus_red[24:].mean() < 30


def test_invalid_options_are_rejected_before_weights_load(tmp_path):
    config = override(PAPER, [f"weights.folder={tmp_path}"])  # Loading would raise another error.
    with pytest.raises(InputError, match="no group 2"):
        synthesize_image(config, group=2)
    with pytest.raises(InputError, match=r"generator\.crop is 20"):
        dataclasses.replace(PAPER.generator, crop=20)


def test_command_line_output_matches_library(config, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Image.fromarray(IMAGE).save("image.png")
    Image.fromarray(MASK).save("mask.png")
    flags = ["--task=synthesize", "--preset=paper", "--groups=2", "--group=1", "--size=50x37"]
    flags += ["--image=image.png", "--mask=mask.png", "--output=out.png", "--report=report.png"]
    flags += [f"--weights={config.weights.folder}", *(f"--set={setting}" for setting in SETTINGS)]
    assert main(flags) == 0
    np.testing.assert_array_equal(Image.open("out.png"), synthesize_image(config, group=1))
    # The panels are the input, the blue texture, and the reconstruction with gravel on its left.
    report = np.asarray(Image.open("report.png"), float)[20:80]
    _, texture, reconstruction = np.array_split(report[..., 2] - report[..., 0], 3, axis=1)
    assert np.median(texture[:, :200]) > 100
    assert np.median(reconstruction[:, :200]) < 30 < 100 < np.median(reconstruction[:, -150:])

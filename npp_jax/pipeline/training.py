"""Training on an image: data preparation, progress reports and checkpoints."""

import dataclasses
import time
from pathlib import Path

import jax
import numpy as np

from npp_jax.config import FAST, Config, FitConfig
from npp_jax.errors import InputError
from npp_jax.files.checkpoints import compute_checkpoint_name, load_checkpoint, save_checkpoint
from npp_jax.files.weights import load_vgg
from npp_jax.geometry.chart import Chart
from npp_jax.model.driver import has_diverged, make_divergence_error
from npp_jax.model.encoders import ENCODERS
from npp_jax.model.objective import StaticString, TrainingData
from npp_jax.model.patches import PatchData, choose_patch_size
from npp_jax.model.rendering import PatternModel, render_image
from npp_jax.model.sampling import make_padded_image
from npp_jax.model.training import (
    NO_OVERRIDES,
    FitOverrides,
    fit,
    init_fit_state,
    iterate_training,
    name_learning_rate,
    select_monitored_weights,
)
from npp_jax.pipeline.crop import WorkingCrop
from npp_jax.pipeline.progress import ignore_progress
from npp_jax.runtime.compilation import cached_jit, compile_only
from npp_jax.types import Progress

CHECKPOINT_SECONDS = 30.0
# Steps times batch size. Up to this, the default network finishes too soon to report progress.
_MAX_SHORT_FIT_SAMPLES = 10**6
_ERROR_TOLERANCE = 0.002  # Of the mean squared error, for a flat image, which has no variance.
_MIN_EXPLAINED_VARIANCE = 0.05  # Required only at a learning rate above the default.
_MAX_CUSTOM_ERROR = 4  # Colors span at most [-1, 1], so no prediction in that range exceeds this.


def make_training_data(
    charts: tuple[Chart, ...],
    image: np.ndarray,
    known: np.ndarray,
    hole: np.ndarray,
    config: Config,
    seed: int,
    hole_weight: float = 0.0,
) -> TrainingData:
    """Prepare the data for a model that will be rendered in `hole`.

    Args:
        charts: The periodicities, best first.
        image: (H, W, C) floats, with white at 1.
        known: (H, W) bool: the pixels to train on.
        hole: (H, W) bool.
        config: Selects the encoder and the losses.
        seed: Seeds the sampling on the host.
        hole_weight: The sampling weight of hole pixels in the pixel loss, relative to known pixels
            (supplement, eq. 10).

    Raises:
        InputError: If both losses have weight 0, or the VGG-16 weights cannot be loaded.
    """
    if not config.fit.pixel_weight and not config.patch.weight:
        raise InputError("fit.pixel_weight and patch.weight are both 0; one must be positive")
    charts = charts[: max(config.fit.periodicities, 1)]
    weight = known + np.float32(hole_weight) * hole
    pixels = ENCODERS[config.fit.encoder].prepare_pixels(image, weight, hole, seed)
    patches = None
    if config.patch.weight:
        patches = PatchData(
            make_padded_image(image, known, hole),
            load_vgg(config.weights.folder),
            dataclasses.replace(
                config.patch, size=config.patch.size or choose_patch_size(charts[0])
            ),
        )
    return TrainingData(StaticString(config.fit.encoder), charts, pixels, patches)


@cached_jit
def _fit_with_seed(data: TrainingData, seed: np.uint32, *, config: FitConfig) -> PatternModel:
    return fit(data, jax.random.key(seed), config)


@dataclasses.dataclass
class SurfaceTrainer:
    """Fits a model to each surface of a crop, and keeps the models."""

    config: Config
    seed: int = 0
    secondary_charts: tuple[Chart, ...] = ()  # Those ranked after the surface's own.
    progress: Progress = ignore_progress
    checkpoint_directory: Path | None = None
    hole_weight: float = 0.0  # As in `make_training_data`.
    overrides: FitOverrides = NO_OVERRIDES
    _models: list[tuple[Chart, PatternModel]] = dataclasses.field(default_factory=list)

    def fit_and_render(
        self, crop: WorkingCrop, chart: Chart, source: np.ndarray, hole: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Fit a model to the `source` mask, and render (H, W, C) colors and (H, W, 1) gain.

        Raises:
            InputError: If the fit diverges, or its checkpoint cannot be resumed.
        """
        data = make_training_data(
            (chart, *self.secondary_charts),
            crop.image,
            source,
            hole,
            self.config,
            self.seed,
            self.hole_weight,
        )
        model = self._fit_model(data)
        colors, gain = render_image(model, hole.shape)
        if not compile_only.get():
            self._check_convergence(model, colors[source], crop.image[source])
        self._models.append((chart, model))
        if not self.config.fill.membrane and not self.config.fill.detail:
            # A zero residual on the boundary of the hole disables the membrane correction.
            colors = np.where(crop.known[..., None], crop.image, colors)
        return colors, gain

    def get_model(self, chart: Chart) -> PatternModel | None:
        """Return the latest model fitted on this `chart` object, if any."""
        return next((model for fitted, model in reversed(self._models) if fitted is chart), None)

    def _check_convergence(
        self, model: PatternModel, predicted: np.ndarray, target: np.ndarray
    ) -> None:
        """Raise InputError if `model`, which renders (N, C) `predicted`, has diverged."""
        config = self.config.fit
        # At the default rate, a large error only means that the pattern ends far from the hole.
        max_error = np.inf
        if config.learning_rate > FAST.fit.learning_rate:
            # Weight decay shrinks the weights after a divergence, which leaves a constant color.
            max_error = (1 - _MIN_EXPLAINED_VARIANCE) * target.var(0).mean()
        if self.overrides:  # A custom fit has an unknown initial error, and may minimize another.
            max_error = _MAX_CUSTOM_ERROR
        with np.errstate(over="ignore"):
            error = np.mean((predicted - target) ** 2)
        # A patch loss alone does not minimize this error.
        is_worse = config.pixel_weight > 0 and error > max_error + _ERROR_TOLERANCE
        if is_worse or not np.isfinite(error) or has_diverged(select_monitored_weights(model)):
            raise make_divergence_error(config.steps, name_learning_rate(self.overrides))

    def _fit_model(self, data: TrainingData) -> PatternModel:
        config, overrides = self.config.fit, self.overrides
        is_short = (
            config.encoder == "harmonics"
            and config.steps * config.batch <= _MAX_SHORT_FIT_SAMPLES
            and data.patches is None
            and not overrides  # The key of a cached trace does not cover their code.
        )
        if is_short and self.checkpoint_directory is None:  # One cached program starts the fastest.
            return _fit_with_seed(data, np.uint32(self.seed), config=config)

        self.progress("starting the fit", 0)
        key = jax.random.key(self.seed)
        state, start, path = init_fit_state(data, key, config, overrides), 0, None
        if self.checkpoint_directory is not None:
            path = self.checkpoint_directory / compute_checkpoint_name(data, self.config, self.seed)
            state, start = load_checkpoint(path, state)
        intervals = iterate_training(state, start, data, key, config, overrides)
        save_time = time.monotonic()
        for state, step_count in intervals:
            is_due = time.monotonic() - save_time >= CHECKPOINT_SECONDS
            if path and (is_due or step_count == config.steps):
                save_checkpoint(path, state, step_count)
                save_time = time.monotonic()
            stage = f"fitting, step {step_count} of {config.steps}"
            self.progress(stage, step_count / config.steps)
        return state.model

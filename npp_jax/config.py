"""Configuration: one frozen dataclass per stage, and the presets built from them.

Each dataclass validates its fields on construction and raises `InputError`. docs/settings.md
describes every field.
"""

import ast
import dataclasses
from collections.abc import Iterable
from dataclasses import dataclass

from npp_jax.errors import InputError

GEOMETRIES = ("auto", "flat", "curved", "circular", "planes", "none")
MAX_LOSS_WEIGHT = 1000
METRICS = ("psnr", "ssim", "rmse", "lpips", "fid")
PROTOCOLS = ("nrtdb", "dtd", "facade", *(f"size{percent}" for percent in (4, 16, 25, 36, 49, 64)))


def _check_value(name: str, value: object, is_valid: bool, expected: str) -> None:
    if not is_valid:
        raise InputError(f"{name} is {value!r}; expected {expected}")


def _check_choice[T](name: str, value: T, *choices: T) -> None:
    _check_value(name, value, value in choices, f"one of {', '.join(map(str, choices))}")


def _check_range(name: str, value: float, minimum: float, maximum: float) -> None:
    _check_value(name, value, minimum <= value <= maximum, f"{minimum} to {maximum}")


def _check_positive_integers(name: str, values: tuple[int, ...]) -> None:
    is_valid = all(type(value) is int and value > 0 for value in values)
    _check_value(name, values, is_valid, "positive integers")


@dataclass(frozen=True)
class SearchConfig:
    """The default chart search."""

    geometry: str = "auto"
    perspective: bool = True  # Whether tilted planes are searched too.
    longest_step: float = 1.5  # Maximum displacement, as a fraction of the image size.
    max_error: float = 0.86  # A chart with more unexplained held-out variance is rejected.

    def __post_init__(self) -> None:
        _check_choice("search.geometry", self.geometry, *GEOMETRIES)


@dataclass(frozen=True)
class ProposalConfig:
    """The choice of periodicity search, and the parameters of NPP-Net's ring search."""

    method: str = "survey"  # Or "rings": NPP-Net's search and ranking, for flat lattices.
    refine_above: float = 1.0  # Hole fraction above which the search and fill run a second time.
    rings: int = 9
    shrink: int = 4  # Downsampling factor of the ring search.
    interpolate: bool = True  # Whether peaks are interpolated to the nearest full-size pixel.
    widths: tuple[int, ...] = (256,) * 4  # Layers of the MLP that is trained to rank a candidate.
    steps: int = 300
    batch: int = 2048
    window: int = 160  # Maximum side of the part of each pseudo mask that is scored.

    def __post_init__(self) -> None:
        _check_choice("proposal.method", self.method, "survey", "rings")
        _check_range("proposal.refine_above", self.refine_above, 0, 1)
        _check_range("proposal.rings", self.rings, 1, 64)
        _check_choice("proposal.shrink", self.shrink, 1, 2, 4, 8)
        _check_positive_integers("proposal.widths", self.widths)
        _check_range("proposal.steps", self.steps, 1, 10**6)
        _check_range("proposal.batch", self.batch, 1, 65536)
        _check_range("proposal.window", self.window, 16, 256)


@dataclass(frozen=True)
class FitConfig:
    """The input encoder, the MLP and its optimizer."""

    encoder: str = "harmonics"  # Or "phases": NPP-Net's, with a sigmoid and no lighting head.
    harmonics: int = 41
    periodicities: int = 1  # Phase encoder: number of top-ranked charts; 0 encodes position only.
    offsets: tuple[float, ...] = (0.0,)  # Phase encoder: pixels added to each period.
    frequencies: int = 10  # Phase encoder: number of positional-encoding frequencies.
    widths: tuple[int, ...] = (48, 48)
    skip: int = 0  # The layer after which the inputs are concatenated again; 0 disables it.
    second_widths: tuple[int, ...] = ()  # A second MLP, which receives the other periodicities.
    activation: str = "snake"
    pixel_loss: str = "charbonnier"
    pixel_weight: float = 1.0
    steps: int = 200
    batch: int = 512
    learning_rate: float = 2e-2
    decay: str = "cosine"  # Or "exponential": a factor of 10 per 50,000 steps.
    beta2: float = 0.99
    weight_decay: float = 0.5

    def __post_init__(self) -> None:
        _check_choice("fit.encoder", self.encoder, "harmonics", "phases")
        _check_range("fit.harmonics", self.harmonics, 1, 4096)
        _check_range("fit.periodicities", self.periodicities, 0, 64)
        _check_value(
            "fit.periodicities",
            self.periodicities,
            self.periodicities == 1 or self.encoder == "phases",
            "1 unless fit.encoder=phases",
        )
        _check_value(
            "fit.periodicities",
            self.periodicities,
            self.periodicities < 2 or bool(self.second_widths),
            "0 or 1 unless fit.second_widths is set",
        )
        has_valid_offsets = bool(self.offsets) and all(
            isinstance(offset, int | float) and abs(offset) <= 16 for offset in self.offsets
        )
        _check_value("fit.offsets", self.offsets, has_valid_offsets, "numbers from -16 to 16")
        _check_range("fit.frequencies", self.frequencies, 0, 256)
        _check_positive_integers("fit.widths", self.widths)
        _check_range("fit.skip", self.skip, 0, 1024)
        _check_positive_integers("fit.second_widths", self.second_widths)
        _check_choice("fit.activation", self.activation, "snake", "sine")
        _check_choice("fit.pixel_loss", self.pixel_loss, "charbonnier", "adaptive", "l2")
        _check_range("fit.pixel_weight", self.pixel_weight, 0, 1000)
        _check_value("fit.steps", self.steps, self.steps >= 1, "at least 1")
        _check_range("fit.batch", self.batch, 1, 65536)
        _check_value(
            "fit.learning_rate", self.learning_rate, 0 < self.learning_rate <= 1, "a rate in (0, 1]"
        )
        _check_choice("fit.decay", self.decay, "cosine", "exponential")
        _check_range("fit.beta2", self.beta2, 0, 0.99999)
        _check_range("fit.weight_decay", self.weight_decay, 0, 1000)


@dataclass(frozen=True)
class PatchConfig:
    """The patch loss, which compares rendered and known patches in VGG-16 feature space."""

    weight: float = 0.0  # NPP-Net's lambda_2. 0 disables the loss, so VGG-16 is not loaded.
    size: int = 0  # Side in pixels; 0 derives it from the period.
    count: int = 2  # Rendered patches per step: half centered in the hole, half on known pixels.
    neighbours: int = 3  # Known patches compared with each rendered patch.
    sampling: str = "lattice"  # Known patches are at lattice shifts, or at "random" positions.
    loss: str = "contextual"
    loss_weight: float = 1.0  # NPP-Net's lambda_c for completion.
    own_loss: str = "lpips"  # Added when the known patch is at the rendered patch's position.
    own_weight: float = 0.4  # NPP-Net's lambda_p.
    halve_every: int = 2000  # Interval, in steps, at which `size` halves and `count` doubles.

    def __post_init__(self) -> None:
        for name in ("weight", "loss_weight", "own_weight"):
            _check_range(f"patch.{name}", getattr(self, name), 0, MAX_LOSS_WEIGHT)
        _check_value(
            "patch.size", self.size, self.size == 0 or 16 <= self.size <= 512, "0, or 16 to 512"
        )
        _check_value(
            "patch.count", self.count, self.count in range(2, 257, 2), "an even number, 2 to 256"
        )
        _check_range("patch.neighbours", self.neighbours, 1, 16)
        _check_choice("patch.sampling", self.sampling, "lattice", "random")
        _check_choice("patch.loss", self.loss, "contextual", "lpips")
        _check_choice("patch.own_loss", self.own_loss, "contextual", "lpips")
        _check_value("patch.halve_every", self.halve_every, self.halve_every >= 1, "at least 1")


@dataclass(frozen=True)
class WeightsConfig:
    """The location of pretrained weights."""

    folder: str = ""  # A local directory. If empty, weights are downloaded from Hugging Face.


@dataclass(frozen=True)
class FillConfig:
    """The stages that inpaint a periodic region."""

    mlp: bool = True  # If false, the fill uses only shifted copies of the image.
    detail: bool = True  # If false, the fill uses only the MLP's prediction.
    membrane: bool = True  # If this and `detail` are false, the boundary is not blended.
    copies: int = 24  # Number of lattice shifts that detail is transferred from.

    def __post_init__(self) -> None:
        _check_range("fill.copies", self.copies, 1, 128)


@dataclass(frozen=True)
class TasksConfig:
    """The procedure of the tasks other than completion."""

    published: bool = False  # Whether they follow the two papers instead of the default method.


@dataclass(frozen=True)
class GeneratorConfig:
    """The generator of Scraping Textures, and its training on one image."""

    side: int = 280  # An image of more than `side` ** 2 pixels is downsampled.
    superpixels: int = 196
    code: int = 256  # Length of a group's texture code.
    waves: int = 32  # Channels of the sinusoidal input.
    widths: tuple[int, ...] = (256, 128, 64, 32)  # SPADE blocks; each doubles the resolution.
    critic_widths: tuple[int, ...] = (64, 128, 256)  # Layers of the discriminator.
    gram_blocks: tuple[int, ...] = (3, 4, 5)  # VGG-16 blocks of the Gram loss: 3 is relu3_1.
    lpips_blocks: int = 5
    crop: int = 224  # Side of the windows synthesized in a training step.
    rebuilt_crop: int = 224  # Side of the windows reconstructed in a training step.
    batch: int = 4
    steps: int = 5000
    learning_rate: float = 1e-3
    adversarial_weight: float = 1.0

    def __post_init__(self) -> None:
        _check_range("generator.side", self.side, 32, 700)
        _check_range("generator.superpixels", self.superpixels, 1, 4096)
        _check_range("generator.code", self.code, 1, 4096)
        _check_range("generator.waves", self.waves, 1, 256)
        for name in ("widths", "critic_widths", "gram_blocks"):
            _check_positive_integers(f"generator.{name}", getattr(self, name))
            _check_range(f"the length of generator.{name}", len(getattr(self, name)), 1, 5)
        _check_range("the maximum of generator.gram_blocks", max(self.gram_blocks), 1, 5)
        _check_range("generator.lpips_blocks", self.lpips_blocks, 1, 5)
        for name, side in (("crop", self.crop), ("rebuilt_crop", self.rebuilt_crop)):
            _check_value(
                f"generator.{name}", side, side in range(16, 513, 16), "a multiple of 16 up to 512"
            )
        _check_range("generator.batch", self.batch, 1, 64)
        _check_range("generator.steps", self.steps, 1, 10**6)
        _check_range("generator.learning_rate", self.learning_rate, 1e-8, 1)
        _check_range("generator.adversarial_weight", self.adversarial_weight, 0, 1000)


@dataclass(frozen=True)
class Config:
    """The settings of every stage. `override` changes them by name."""

    search: SearchConfig = SearchConfig()
    fit: FitConfig = FitConfig()
    fill: FillConfig = FillConfig()
    proposal: ProposalConfig = ProposalConfig()
    patch: PatchConfig = PatchConfig()
    weights: WeightsConfig = WeightsConfig()
    tasks: TasksConfig = TasksConfig()
    generator: GeneratorConfig = GeneratorConfig()


FAST = Config()
PAPER = Config(
    proposal=ProposalConfig(method="rings", refine_above=0.4),
    fit=FitConfig(
        encoder="phases",
        periodicities=3,
        offsets=(0.0, -0.5, 0.5, -1.0, 1.0),
        widths=(512,) * 9,
        skip=5,
        second_widths=(512, 512, 256),
        pixel_loss="adaptive",
        steps=2000,
        batch=8192,
        learning_rate=5e-4,
        decay="exponential",
        beta2=0.999,
        weight_decay=0.0,
    ),
    patch=PatchConfig(weight=0.001),
    fill=FillConfig(detail=False, membrane=False),
    tasks=TasksConfig(published=True),
)
PRESETS = {"fast": FAST, "paper": PAPER}


def _parse_value(name: str, text: str, current: object) -> object:
    """Parse `text` as a value with the type of `current`."""
    if isinstance(current, str):
        return text
    try:
        value = ast.literal_eval(text.capitalize())  # Accepts "true" and "false" in any case.
    except (ValueError, SyntaxError):
        value = None
    if type(value) is int and isinstance(current, float):
        value = float(value)
    if type(value) in (int, float) and isinstance(current, tuple):
        value = (value,)
    _check_value(name, text, type(value) is type(current), f"a value like {current}")
    return value


def override(config: Config, settings: Iterable[str]) -> Config:
    """Return a copy of `config` with `settings` applied.

    >>> override(FAST, ["fit.steps=50"]).fit.steps
    50

    Args:
        config: The configuration to start from, such as `FAST` or `PAPER`.
        settings: Strings of the form `stage.field=value`. The last value of a field wins.

    Raises:
        InputError: A name is unknown, or a value has the wrong type or is out of range.
    """
    stages = dataclasses.asdict(config)
    names = [f"{stage}.{field}" for stage, fields in stages.items() for field in fields]
    for setting in settings:
        name, _, text = (part.strip() for part in setting.partition("="))
        _check_choice("the setting name", name, *names)
        stage, field = name.split(".")
        stages[stage][field] = _parse_value(name, text, stages[stage][field])
    # Validation runs last, so that interdependent settings may be given in any order.
    return Config(**{name: type(getattr(config, name))(**stages[name]) for name in stages})

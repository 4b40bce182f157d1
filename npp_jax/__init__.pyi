from .config import FAST, PAPER, Config, override
from .errors import InputError
from .files.models import load_model, save_model
from .files.weights import load_vgg
from .geometry.chart import Chart, to_pattern, to_pixels
from .geometry.lattice import compute_periodicity_vectors
from .model.coordinates import encode_coordinates
from .model.encoders.base import NetworkInputs
from .model.image_model import render
from .model.losses import compute_pixel_loss
from .model.network import PatternNetwork, SnakeMLP
from .model.patch_distances import compute_patch_loss
from .model.rendering import PatternModel
from .model.steps import TrainState, apply_train_step, init_train_state
from .model.training import fit
from .periodicity.ring_search import search_displacements
from .pipeline.stages import prepare, propose
from .tasks.classify import classify
from .tasks.complete import Completion, complete
from .tasks.detect import detect
from .tasks.edit import Paint, edit
from .tasks.evaluate import evaluate
from .tasks.group import group
from .tasks.material import Material, estimate_material
from .tasks.rectify_plane import rectify_plane
from .tasks.remap import remap
from .tasks.remove import remove
from .tasks.remove_shadow import remove_shadow
from .tasks.segment import segment
from .tasks.select_object import embed_image, select_object
from .tasks.sweep import sweep
from .tasks.synthesize import synthesize
from .tasks.tile import tile

__all__ = [
    "FAST",
    "PAPER",
    "Chart",
    "Completion",
    "Config",
    "InputError",
    "Material",
    "NetworkInputs",
    "Paint",
    "PatternModel",
    "PatternNetwork",
    "SnakeMLP",
    "TrainState",
    "apply_train_step",
    "classify",
    "complete",
    "compute_patch_loss",
    "compute_periodicity_vectors",
    "compute_pixel_loss",
    "detect",
    "edit",
    "embed_image",
    "encode_coordinates",
    "estimate_material",
    "evaluate",
    "fit",
    "group",
    "init_train_state",
    "load_model",
    "load_vgg",
    "override",
    "prepare",
    "propose",
    "rectify_plane",
    "remap",
    "remove",
    "remove_shadow",
    "render",
    "save_model",
    "search_displacements",
    "segment",
    "select_object",
    "sweep",
    "synthesize",
    "tile",
    "to_pattern",
    "to_pixels",
]

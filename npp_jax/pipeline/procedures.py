"""The interface to the steps that have both a default and a published implementation."""

from typing import TYPE_CHECKING, Protocol

from npp_jax.pipeline import default, paper

if TYPE_CHECKING:  # At run time, each task imports only the modules of its own procedure.
    import numpy as np
    from numpy.typing import ArrayLike

    from npp_jax.anomaly.masks import AnomalySegmentation
    from npp_jax.config import Config
    from npp_jax.deblurring.restoration import Restoration
    from npp_jax.geometry.chart import Chart
    from npp_jax.pipeline.crop import WorkingCrop
    from npp_jax.pipeline.grouping import Grouping
    from npp_jax.pipeline.request import Request
    from npp_jax.pipeline.texturing import Synthesizer


class Procedures(Protocol):
    """The functions that the packages `default` and `paper` both export."""

    def segment_crop(
        self, request: "Request", crop: "WorkingCrop", sensitivity: float
    ) -> "tuple[AnomalySegmentation, bool]":
        """Return the (h, w) anomalies of `crop`, and whether it has a pattern."""

    def classify_crop(
        self, request: "Request", crop: "WorkingCrop"
    ) -> "tuple[float, Chart | None]":
        """Return a periodicity score in [0, 1] and any best chart, in input-image pixels."""

    def restore_crop(
        self, request: "Request", crop: "WorkingCrop", blur_mask: "np.ndarray | None"
    ) -> "Restoration | None":
        """Return the deblurred crop, or None if it has no pattern.

        If `blur_mask` is None, the blurred region is detected.
        """

    def group_textures(
        self, request: "Request", mask: "ArrayLike | None", group_count: int
    ) -> "Grouping":
        """Split the pixels that `mask` selects into at most `group_count` textures."""

    def fit_synthesizer(
        self, request: "Request", mask: "ArrayLike | None", group_count: int | None
    ) -> "Synthesizer":
        """Do the part of synthesis that is independent of the group, size and seed.

        If `group_count` is None, the pixels that `mask` selects form the single group 0.
        """


def get_procedures(config: "Config") -> Procedures:
    """Return the implementation that `config.tasks.published` selects."""
    return paper if config.tasks.published else default

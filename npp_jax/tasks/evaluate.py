"""Evaluation: score results against their ground truth with the paper's metrics."""

from collections.abc import Collection, Iterable

from numpy.typing import ArrayLike

from npp_jax.config import METRICS
from npp_jax.errors import InputError
from npp_jax.evaluation.metrics import Evaluation, MetricAccumulator
from npp_jax.files.weights import load_inception, load_vgg


class Scorer(MetricAccumulator):
    """An accumulator that loads the networks its metrics need. See `evaluate` for the arguments."""

    def __init__(self, metrics: Collection[str] = METRICS, weights: str = "") -> None:
        if unknown := set(metrics) - set(METRICS):
            raise InputError(
                f"there is no metric {min(unknown)!r}; choose from {', '.join(METRICS)}"
            )
        super().__init__(
            metrics,
            load_vgg(weights) if "lpips" in metrics else None,
            load_inception(weights) if "fid" in metrics else None,
        )


def evaluate(
    cases: Iterable[tuple[ArrayLike, ...]], *, metrics: Collection[str] = METRICS, weights: str = ""
) -> Evaluation:
    """Score (result, truth) pairs, or (result, truth, mask) triples to score their holes too.

    Args:
        cases: Images are uint8, uint16, or floats with white at 1. Alpha is ignored.
        metrics: LPIPS needs VGG-16 and FID needs Inception-v3. RMSE has white at 255.
        weights: The directory that contains those networks. By default, they are downloaded.

    Raises:
        InputError: A metric is unknown, the shapes in a case differ, or a value is not finite.

    >>> import numpy as np
    >>> black = np.zeros((16, 16), np.uint8)
    >>> round(evaluate([(black + 3, black)], metrics=["rmse"]).overall["whole_rmse"], 3)
    3.0
    """
    scorer = Scorer(metrics, weights)
    for case in cases:
        scorer.add(*case)
    return scorer.compute_evaluation()

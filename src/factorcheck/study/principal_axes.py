"""A PCA's scores are its data's projection on orthonormal loadings, which shows what was done to either."""

from functools import partial

import numpy as np

from factorcheck.core.numerics import ratio
from factorcheck.core.types import Array, Block
from factorcheck.matrix.blocks import Blocks, Partial
from factorcheck.study.aligned import AlignedView


def projected(view: AlignedView, deviations: Array | None = None) -> Array:
    """The data, each feature over any deviation, times the loadings. NaN for a row with gaps."""
    axes = view.loadings if deviations is None else view.loadings / deviations[:, None]
    return np.asarray(Blocks.of(view.matrix).fold(partial(_times, axes), label="Projecting").rows["scores"])


def _times(axes: Array, block: Block) -> Partial:
    return Partial(rows={"scores": block @ axes})


def misfit(projection: Array, scores: Array) -> float:
    """The variance of their difference, as a share of the scores'. Centring does not change it."""
    return float(ratio((projection - scores).var(axis=0).sum(), scores.var(axis=0).sum()))

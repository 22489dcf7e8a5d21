"""How far each new sample's residuals point the way of the other new samples'.

A fit leaves each feature a mean residual of about 0. So what the residuals of new samples have in common is
something that the fitted ones lacked, and adding them up finds it where one sample's loss is mostly noise.
A new batch has something in common too, so a cluster that stands apart within it is followed instead.
"""

from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd

from factorcheck.core.numerics import ratio
from factorcheck.core.types import Array
from factorcheck.matrix.blocks import Partial
from factorcheck.results.residuals.cluster import distinct_cluster
from factorcheck.results.residuals.panel import ResidualSource
from factorcheck.stats.residual_sums import DIVERGENCE
from factorcheck.stats.scan import FitBlock
from factorcheck.study.aligned import AlignedView
from factorcheck.study.draws import dispersion_of
from factorcheck.study.subsample import Subsample

#: The features that vary most are enough: the others have too few counts to mark a type.
MOST_FEATURES = 2000
#: A cluster of 1% still shows among this many samples.
CLUSTERED_ROWS = 2000
#: Added to each variance, in counts or in the median feature's noise: one rare count then says little.
ADDED_VARIANCE = 0.3
#: Real counts have about this dispersion. Without it, small shifts of abundant features would lead.
USUAL_DISPERSION = 0.5
#: Microbiomes have far more, which so many samples show.
DISPERSION_ROWS = 100
#: No entry counts for more than this many standard deviations.
CLIP = 4.0


@dataclass(frozen=True)
class UnitResiduals:
    """Each row's residuals over their noise, brought to a length of 1."""

    with_outliers: bool
    #: By feature, what multiplies the variance function; None where the loss fixes a distribution.
    noise: Array | None
    #: Of counts whose loss allows for none.
    dispersion: float = USUAL_DISPERSION

    def summed(self, block: FitBlock) -> Partial:
        """Their "total" over the rows, and the "count" of those that have any."""
        total, count = np.zeros(block.x.shape[1]), 0.0
        for _, x, eta in block.tiles(self.with_outliers):
            units = self._of(block, x, eta)
            total, count = total + units.sum(axis=0), count + np.count_nonzero(units.any(axis=1))
        return Partial({"total": total, "count": count})

    def held(self, block: FitBlock) -> Partial:
        """The rows themselves."""
        tiles = [self._of(block, x, eta) for _, x, eta in block.tiles(self.with_outliers)]
        return Partial(rows={"units": np.concatenate(tiles, dtype=np.float32)})

    def cosines(self, total: Array, count: float, own: float, block: FitBlock) -> Partial:
        """Of each row with a sum of `count` rows less its `own` part, over the features that it has."""
        cosines = np.empty(block.x.shape[0])
        for rows, x, eta in block.tiles(self.with_outliers):
            units, observed = self._of(block, x, eta), ~np.isnan(x)
            others = (total - own * units) * observed
            # Residuals that cancel, as those of fitted samples do, point nowhere: chance sets a least length.
            squares = np.maximum(np.square(others).sum(axis=1), (count - 1) * observed.mean(axis=1))
            cosines[rows] = ratio((units * others).sum(axis=1), np.sqrt(squares))
        return Partial(rows={"cosines": cosines})

    def _of(self, block: FitBlock, x: Array, eta: Array) -> Array:
        family = block.family
        mean = family.mean(eta)
        variance = family.variance(mean)
        if self.noise is not None:
            variance = variance * self.noise
        elif family.is_equidispersed:
            variance = variance + self.dispersion * np.square(mean) + ADDED_VARIANCE
        else:
            variance = variance + ADDED_VARIANCE
        with np.errstate(divide="ignore", invalid="ignore"):
            scaled = np.nan_to_num(np.clip((x - mean) / np.sqrt(variance), -CLIP, CLIP), copy=False)
        lengths = np.linalg.norm(scaled, axis=1, keepdims=True)
        return np.asarray(scaled / np.where(lengths > 0, lengths, 1.0))


def novelty_of(source: ResidualSource, view: AlignedView) -> Array:
    """By row. NaN where nothing is observed, or nothing can be shared."""
    novelty, rows = np.full(len(view.rows), np.nan), np.flatnonzero(view.summary.row_count)
    if len(rows) < 2 or (cluster := cluster_of(source, view)) is None:
        # A new group's baseline has taken up all that its samples share.
        if (record := source.study.model.projection) and record.new_groups:
            rows = rows[~np.isin(source.study.groups, record.new_groups)[view.groups[rows]]]
        if len(rows) < 2:
            return novelty
        taken, units = _scaled(source, view, rows)
        sums = taken.scan(units.summed)
        members, total, count = rows, sums.total("total"), sums.total("count")
    else:
        (members, total), count = cluster, len(cluster[0])
    for own, part in ((1.0, members), (0.0, np.setdiff1d(rows, members))):
        if len(part):
            taken, units = _scaled(source, view, part)
            novelty[part] = taken.scan(partial(units.cosines, total, count, own)).rows["cosines"]
    return novelty


def cluster_of(source: ResidualSource, view: AlignedView) -> tuple[Array, Array] | None:
    """The rows of a distinct cluster within a subsample, and their residuals' sum beyond the others'."""
    taken, units = _scaled(source, view, source.rows(view, CLUSTERED_ROWS))
    values = taken.scan(units.held).rows["units"]
    if (members := distinct_cluster(values, taken.predictor.scores)) is None:
        return None
    return taken.rows[members], (values[members] - values[~members].mean(axis=0)).sum(axis=0, dtype=float)


def most_varying(view: AlignedView) -> Array:
    """The columns that novelty rests on."""
    moments = view.summary.overall
    seen = np.flatnonzero(moments.count)
    return np.sort(seen[np.argsort(-moments.total_ss[seen], kind="stable")[:MOST_FEATURES]])


def shared_residual(source: ResidualSource, view: AlignedView, rows: Array) -> pd.Series:
    """By feature, the sum of some rows' scaled residuals."""
    taken, units = _scaled(source, view, np.sort(rows))
    return pd.Series(taken.scan(units.summed).total("total"), view.features[taken.columns])


def _scaled(source: ResidualSource, view: AlignedView, rows: Array) -> tuple[Subsample, UnitResiduals]:
    moments, columns = view.summary.overall, most_varying(view)
    taken, noise = source.take(view, rows, columns), None
    if not view.sums.has_distribution:
        losses = view.sums.residuals(source.outliers).total("features")[columns, DIVERGENCE]
        noise = np.nan_to_num(2 * losses / moments.count[columns], posinf=0.0)
        noise += ADDED_VARIANCE * np.median(noise)
    elif view.family.is_equidispersed:
        return taken, UnitResiduals(taken.with_outliers, None, dispersion_shown(source, view))
    return taken, UnitResiduals(taken.with_outliers, noise)


def dispersion_shown(source: ResidualSource, view: AlignedView) -> float:
    """Of the typical feature's counts. With less, the large values that balance the rest would be clipped."""
    columns = most_varying(view)
    some = source.take(view, source.rows(view, DISPERSION_ROWS), columns)
    found = dispersion_of(np.nan_to_num(some.data), some.fit() * some.observed)
    return max(float(np.median(found)), USUAL_DISPERSION)

"""Low-rank structure that is left in the residuals, beside what chance gives."""

from dataclasses import dataclass
from itertools import combinations

import numpy as np
import pandas as pd

from factorcheck.core.numerics import ratio
from factorcheck.core.text import html_table
from factorcheck.core.types import Array
from factorcheck.results.residuals.panel import Panel, ResidualSource, centre_observed, zero_missing
from factorcheck.results.residuals.spectrum import chance_level, leading_components
from factorcheck.study.aligned import AlignedView
from factorcheck.study.subsample import subsample

COMPONENTS = 5
#: The rank of fitted matrices is read from a corner of this side, allowing for rounded files.
CORNER, RANK_TOLERANCE = 200, 1e-4
#: Below this many entries, float64 costs next to nothing.
PRECISE_CELLS = 2**20
_COLUMNS = ["singular_value", "chance", "variance_fraction", "n_samples", "n_features", "is_subsample"]


@dataclass(frozen=True, eq=False, repr=False)
class Structure:
    """Leading components of the noise-scaled residuals, by view and for all views together ("joint").

    Attributes:
        table: By (view, component): `singular_value`, its `chance` level, the `variance_fraction` of the
            noise-scaled residuals that it holds, and the size of the matrix that was decomposed.
        sample_vectors: By view, samples x components.
        feature_vectors: By view, features x components; the joint ones are indexed by (view, feature).
    """

    table: pd.DataFrame
    sample_vectors: dict[str, pd.DataFrame]
    feature_vectors: dict[str, pd.DataFrame]

    def __repr__(self) -> str:
        return f"Leftover structure\n{self.table.to_string()}"

    def _repr_html_(self) -> str:
        return html_table("Leftover structure", self.table)


def residual_structure(source: ResidualSource) -> Structure:
    """Decompose each view's panel, and then all of them side by side with equal weight."""
    study, rng = source.study, np.random.default_rng(source.seed)
    panels = {name: source.panel(view) for name, view in study.views.items()}
    tables, sample_vectors, feature_vectors = {}, {}, {}

    def add(name: str, values: Array, places: Array, features: pd.Index, own: list[Panel]) -> None:
        rank = fitted_rank([panel.view for panel in own])
        singular, left, right = leading_components(values, COMPONENTS)
        labels = pd.RangeIndex(1, len(singular) + 1, name="component")
        fraction = ratio(np.square(singular), _inner(values, values))
        chance = chance_level(values, rank, len(own[0].view.intercepts), rng) if len(singular) else np.nan
        columns = singular, chance, fraction, *values.shape, any(panel.is_subsample for panel in own)
        tables[name] = pd.DataFrame(dict(zip(_COLUMNS, columns, strict=True)), index=labels)
        order = np.argsort(places)
        sample_vectors[name] = pd.DataFrame(left[order], index=study.samples[places[order]], columns=labels)
        feature_vectors[name] = pd.DataFrame(right, index=features, columns=labels)

    for name, panel in panels.items():
        add(name, panel.centred(), panel.places, panel.view.features, [panel])
    if len(panels) > 1:
        features = pd.concat({name: panel.view.features.to_series() for name, panel in panels.items()}).index
        joint = "joint" if "joint" not in panels else "(joint)"
        own = list(panels.values())
        add(joint, *_side_by_side(source, own), features.set_names(["view", "feature"]), own)
    return Structure(source.tag(pd.concat(tables, names=["view"])), sample_vectors, feature_vectors)


def fitted_rank(views: list[AlignedView]) -> int:
    """The number of directions that the model could remove from these views' residuals."""
    if views[0].parts:
        corners = [np.nan_to_num(sum(view.parts, np.zeros(1))[:CORNER, :CORNER]) for view in views]
        return max(int(np.linalg.matrix_rank(corner, rtol=RANK_TOLERANCE)) for corner in corners)
    return int(np.any([view.loadings.any(axis=0) & view.scores.any(axis=0) for view in views], axis=0).sum())


def _side_by_side(source: ResidualSource, panels: list[Panel]) -> tuple[Array, Array]:
    """The panels over one set of samples, each with the same sum of squares; and those samples."""
    cut = [source.priority[panel.places].max() for panel in panels if panel.is_subsample]
    union = np.unique(np.concatenate([panel.places for panel in panels]))
    union = union[source.priority[union] <= min(cut, default=len(source.priority))]
    edges = np.cumsum([0, *(panel.values.shape[1] for panel in panels)])
    values = np.zeros((len(union), edges[-1]), np.float32)
    for panel, start in zip(panels, edges, strict=False):
        kept = np.isin(panel.places, union)
        block = panel.centred()[kept]
        if block.any():
            block *= np.sqrt(values.size / len(panels) / _inner(block, block))
            values[np.searchsorted(union, panel.places[kept]), start : start + block.shape[1]] = block
    return values, union


def view_similarity(source: ResidualSource) -> pd.DataFrame:
    """By (view, other): the RV coefficient of the centred residuals, and its mean under random pairing."""
    records = []
    for view, other in combinations(source.study.views.values(), 2):
        rows, other_rows = source.study.common_rows(view, other)
        width = max(len(view.features), len(other.features))
        kept = subsample(source.priority[view.rows[rows]], np.arange(len(rows)), width)
        left, right = _centred(source, view, rows[kept]), _centred(source, other, other_rows[kept])
        if len(kept) <= width:
            own, theirs = left @ left.T, right @ right.T
            product = _inner(own, theirs)
        else:
            own, theirs = left.T @ left, right.T @ right
            product = np.square(left.T @ right, dtype=float).sum()
        n_groups = len(np.unique(view.groups[rows[kept]]))
        degrees_of_freedom = max(len(kept) - n_groups - fitted_rank([view, other]), 1)
        expected = np.trace(own, dtype=float) * np.trace(theirs, dtype=float) / degrees_of_freedom
        rv, chance = ratio([product, expected], np.sqrt(_inner(own, own) * _inner(theirs, theirs)))
        records.append((view.name, other.name, rv, np.minimum(chance, 1), len(kept), len(kept) < len(rows)))
    table = pd.DataFrame(records, columns=["view", "other", "rv", "chance", "n_samples", "is_subsample"])
    return source.tag(table.set_index(["view", "other"]))


def _inner(one: Array, other: Array) -> float:
    return float(np.einsum("ij,ij->", one, other, dtype=float))


def _centred(source: ResidualSource, view: AlignedView, rows: Array) -> Array:
    dtype = np.float64 if len(rows) * len(view.features) < PRECISE_CELLS else np.float32
    values = source.entries(view, "signed", rows, dtype=dtype, unit=source.rmse(view).max())
    return centre_observed(values, zero_missing(values), view.groups[rows])

"""Several models on the entries that all of them cover, and what each fits there that the others do not."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from operator import add

import numpy as np

from factorcheck.core.errors import InputError, counted, listing
from factorcheck.core.ids import pair_features, pair_samples
from factorcheck.core.notes import Note
from factorcheck.core.numerics import ratio, unit_columns
from factorcheck.core.types import Array
from factorcheck.families import SQUARED_ERROR
from factorcheck.model.data import Data
from factorcheck.model.transform import Transform
from factorcheck.stats.depth import has_depth
from factorcheck.stats.tables import Energies
from factorcheck.study.aligned import AlignedView, Study
from factorcheck.study.pairing import view_partners

#: A direction with less than this of the strongest one's size is rounding error, also in float32 files.
NEGLIGIBLE = 1e-5


@dataclass(frozen=True)
class CommonView:
    """One view under each model, with the same rows and the same features."""

    fits: dict[str, AlignedView]
    #: For each row, its position in `Data.samples`.
    places: Array
    #: By model, the transform that its fit is on the scale of; None for the data as they are.
    scales: dict[str, Transform | None]

    @property
    def has_one_scale(self) -> bool:
        """Whether all models fit the same values."""
        first, *others = self.scales.values()
        # Layers of one object, unlike transforms, show only in the values.
        sizes = [view.summary.overall.raw_ss.sum() for view in self.fits.values()]
        return all(own == first for own in others) and np.allclose(sizes, sizes[0], NEGLIGIBLE, 0)

    @cached_property
    def factored(self) -> dict[str, tuple[Array, Array, Array]]:
        """By model: scores, loadings and the component of each column, also for fitted matrices."""
        return {name: _factored(view) for name, view in self.fits.items()}

    def beyond_depth(self, name: str) -> float:
        """A count model's explained deviance, from the totals' baseline and under common dispersions."""
        view = self.fits[name]
        if not has_depth(view.predictor):
            return np.nan
        alike = [own for own in self.fits.values() if type(own.family) is type(view.family)]
        parameters = {
            key: np.mean([_by_feature(own, key, view) for own in alike], axis=0)
            for key in view.family.feature_parameters
        }
        totals = view.summary.row_total if view.family.describes_counts else None
        energies = energies_of(view.with_fit(family=replace(view.family, **parameters), depths=totals))
        return float(1 - ratio(energies.deviance, energies.pooled_deviance))

    def directions(self, name: str) -> Array:
        """What a model uses to tell this view's samples apart."""
        scores, loadings, _ = self.factored[name]
        view = self.fits[name]
        known = [] if view.predictor.covariates is None else [view.predictor.covariates]
        return np.hstack([scores[:, loadings.any(axis=0)], _members(view), *known])


def common_views(
    studies: Mapping[str, Study], read: Mapping[str, Data]
) -> tuple[dict[str, CommonView], list[Note]]:
    """By the data's names for them. `read` has the layer of each model. The notes say what was left out."""
    views, notes, data = {}, [], next(iter(read.values()))
    for name in data.views:
        given, fits, taken, scales = data[name], {}, {}, {}
        for label, study in studies.items():
            for own in (own for own, partner in view_partners(study.model, data).items() if partner == name):
                fits[label], source = study.views[own], read[label][name]
                applied = None if study.data[own] is source else study.model.transform.get(own)
                scales[label] = applied if applied and applied.changes_values else None
                taken[label] = fits[label].data_columns
                if applied and (kept := applied.columns(source, name)[0]) is not None:
                    taken[label] = kept[taken[label]]
                if not source.features.equals(given.features):  # `.raw` has features of its own.
                    ids = source.features[taken[label]]
                    taken[label] = pair_features(ids, given.features, f"View {name!r}")
        if lacking := [label for label in studies if label not in fits]:
            notes.append(Note(name, "compare", f"Left out, since the models {listing(lacking)} lack it."))
            continue
        held = {
            label: np.arange(len(view.rows))
            if len(view.rows) == len(given.samples)
            else pair_samples(studies[label].samples[view.rows], given.samples, f"View {name!r}").positions
            for label, view in fits.items()
        }
        rows = reduce(np.intersect1d, held.values())
        columns = reduce(np.intersect1d, taken.values())
        if not len(rows) or not len(columns):
            notes.append(Note(name, "compare", "Left out, since the models cover different parts of it."))
            continue
        if any(view.matrix.shape != (len(rows), len(columns)) for view in fits.values()):
            used = f"{counted(len(rows), 'sample')} and {counted(len(columns), 'feature')}"
            notes.append(Note(name, "compare", f"Only the {used} that every model has are used."))
        chosen = {}
        for label, view in fits.items():
            own_rows, own_columns = np.isin(held[label], rows), np.isin(taken[label], columns)
            chosen[label] = view.select(np.flatnonzero(own_rows), np.flatnonzero(own_columns))
        views[name] = CommonView(chosen, data.rows(name)[rows], scales)
    if not views:
        reasons = " ".join(f"View {note.view!r}: {note.message}" for note in notes)
        raise InputError(f"The models have no data in common. {reasons} Compare models of the same data.")
    return views, notes


def energies_of(view: AlignedView) -> Energies:
    """Over all groups."""
    return reduce(add, view.sums.energies)


def gains_of(energies: Energies) -> Array:
    """Each component's part of the fall in squared error."""
    return np.asarray(2 * energies.data_cross - energies.gram.sum(axis=0) - energies.known_overlap)


def unique_gains(ground: CommonView, name: str) -> Array:
    """The same for what is left of each component once the others' scores and groups are regressed out."""
    view = ground.fits[name]
    if not (view.family.link.is_identity and ground.has_one_scale):
        return np.full(view.predictor.n_components, np.nan)
    observed = view.summary.row_count > 0
    scores, loadings, owners = ground.factored[name]
    others = [ground.directions(other) for other in ground.fits if other != name]
    known = np.hstack([*others, _members(view)])[observed]
    unit = np.nan_to_num(unit_columns(known, np.zeros(len(known), dtype=int)))
    left, sizes, _ = np.linalg.svd(unit, full_matrices=False)
    basis = left[:, sizes > NEGLIGIBLE * sizes.max(initial=0)]
    rest = np.zeros_like(scores)
    if observed.any():
        rest[observed] = scores[observed] - scores[observed].mean(axis=0)
        rest[observed] -= basis @ (basis.T @ rest[observed])
    alone = view.with_fit(
        scores=rest,
        loadings=loadings,
        family=SQUARED_ERROR,
        parts=(),
        outliers=None,
        covariates=None,
        coefficients=None,
    )
    return np.bincount(owners, gains_of(energies_of(alone)))


def _by_feature(view: AlignedView, parameter: str, like: AlignedView) -> Array:
    """A parameter of the view's family, in the order of another's features."""
    values: Array = getattr(view.family, parameter)
    if view.features.equals(like.features) or set(view.features) != set(like.features):
        return values
    return np.asarray(values[pair_features(like.features, view.features, f"View {view.name!r}")])


def _members(view: AlignedView) -> Array:
    return np.asarray(view.groups[:, None] == np.arange(len(view.intercepts)), dtype=float)


def _factored(view: AlignedView) -> tuple[Array, Array, Array]:
    if not view.parts:
        return view.scores, view.loadings, np.arange(view.scores.shape[1])
    pieces = [_low_rank(part) for part in view.parts]
    scores, loadings = (np.hstack(side) for side in zip(*pieces, strict=True))
    return scores, loadings, np.repeat(np.arange(len(pieces)), [own.shape[1] for own, _ in pieces])


def _low_rank(part: Array) -> tuple[Array, Array]:
    """Exact where the matrix is complete; gaps take their column's mean."""
    known = np.isfinite(part)
    means = np.where(known, part, 0).sum(axis=0) / np.maximum(known.sum(axis=0), 1)
    left, sizes, right = np.linalg.svd(np.where(known, part - means, 0), full_matrices=False)
    rank = max(int((sizes > NEGLIGIBLE * sizes[0]).sum()), 1)
    return left[:, :rank], right[:rank].T * sizes[:rank]

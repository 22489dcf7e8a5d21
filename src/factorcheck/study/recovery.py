"""Recovers the centring and scaling that a tool did not save, with its scores and loadings fixed.

Only what the tool is known to do is tried, and never a free scale, which would hide data in the wrong units.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import filterfalse

import numpy as np
import pandas as pd

from factorcheck.core.errors import listing
from factorcheck.core.notes import Note
from factorcheck.core.numerics import ratio
from factorcheck.core.types import Array
from factorcheck.matrix.transformed import rescaled
from factorcheck.model.model import Model
from factorcheck.model.records import MEAN_COUNTS, UNSAVED, Origin, Unsaved
from factorcheck.stats.moments import Moments
from factorcheck.study.aligned import AlignedView, Study
from factorcheck.study.intercepts import best_intercepts, group_means
from factorcheck.study.pairing import align
from factorcheck.study.stored_fit import reproduces

#: Relative differences below this are the rounding of a table.
ROUNDING = 1e-4
#: The same for a ratio of rounded means and spreads, whose errors compound.
RATIO_ROUNDING = 10 * ROUNDING

_CENTRINGS = {
    "means": "The intercepts were not saved; they are the feature means of these data.",
    "best": "The intercepts were not saved; they were estimated with the scores and loadings fixed.",
}
_OF_SOME = {"means": "best"}
#: Intercepts from less than this part of the fitted samples serve those samples alone.
MOST_SAMPLES = 0.9


@dataclass(frozen=True)
class _Recovered:
    view: AlignedView
    centring: str
    scaling: str
    #: One for each group.
    scales: Array


def recover(study: Study) -> Study:
    """The study with every view's model in the units of its data."""
    origin = study.model.origin
    if origin is None:
        return study
    views = dict(study.views)
    for name, scales in origin.group_scales.items():
        if name in views:
            views[name] = _divide_groups(views[name], np.array(scales))
    done = {}
    for name in [name for name in views if name in origin.unsaved]:
        unsaved = origin.unsaved[name]
        if MEAN_COUNTS in unsaved.scalings:  # These data lack samples, but have given their own size factors.
            continue
        if unsaved.holds_processed and study.data[name].is_processed:
            continue
        pair = _beside_processed(study, views[name]) if unsaved.holds_processed else None
        if pair is not None and _are_same(*pair):
            continue
        if len(study.samples) < len(study.model.samples):
            # The scores of some samples need not average 0, so their feature means are not the tool's.
            unsaved = replace(unsaved, centrings=tuple(_OF_SOME.get(own, own) for own in unsaved.centrings))
        fit = origin.stored_fit.get(name)
        candidates = _candidates(views[name], unsaved, pair)
        done[name] = first = next(candidates)
        if fit and len(unsaved.centrings) * len(unsaved.scalings) > 1 and not reproduces(first.view, fit):
            done[name] = next((other for other in candidates if reproduces(other.view, fit)), first)
        views[name] = done[name].view
    if not done:
        return replace(study, views=views)
    notes = [note for name, result in done.items() for note in _describe(name, result, origin.tool)]

    def is_outdated(note: Note) -> bool:
        return note.topic == UNSAVED and note.view in done

    model = _recovered_model(study, origin, done).without_notes(is_outdated).with_details(notes=notes)
    return replace(study, model=model, views=views, notes=(*filterfalse(is_outdated, study.notes), *notes))


def _candidates(
    view: AlignedView, unsaved: Unsaved, pair: tuple[list[Moments], list[Moments]] | None
) -> Iterator[_Recovered]:
    for centring in unsaved.centrings:
        if centring == "stored":
            intercepts = np.array(unsaved.intercepts)[:, view.model_columns]
        elif centring == "none":
            intercepts = np.zeros_like(view.intercepts)
        else:
            intercepts = group_means(view) if centring == "means" else best_intercepts(view)
        for scaling in unsaved.scalings:
            if scaling == "none":
                scales = np.ones(len(intercepts))
            elif pair is None:
                scales = _deviations(view, intercepts, scaling)
            else:
                scales = _scales_against(*pair, intercepts, scaling)
            scales = np.where(scales > 0, scales, 1.0)
            if scaling == "group":
                fitted = _divide_groups(view.with_fit(intercepts=intercepts / scales[:, None]), scales)
            else:
                fitted = view.with_fit(intercepts=intercepts, loadings=view.loadings * scales[0])
            yield _Recovered(fitted, centring, scaling, scales)


def _divide_groups(view: AlignedView, scales: Array) -> AlignedView:
    return replace(view, matrix=rescaled(view.matrix, scales[view.groups]))


def _deviations(view: AlignedView, intercepts: Array, scaling: str) -> Array:
    """The standard deviation of all cells of the view, or of each group, once intercepts are subtracted."""
    sums = []
    for own, removed in zip(view.summary.groups, intercepts, strict=True):
        left = own.mean - removed
        sums.append([own.count.sum(), own.count @ left, (own.centred_ss + own.count * left**2).sum()])
    count, total, squares = np.transpose(sums if scaling == "group" else [np.sum(sums, axis=0)] * len(sums))
    return np.asarray(np.sqrt(np.maximum(ratio(squares, count) - ratio(total, count) ** 2, 0.0)))


def _beside_processed(study: Study, view: AlignedView) -> tuple[list[Moments], list[Moments]] | None:
    """The group moments of the user's table and of the model's own copy, over the samples that both have."""
    own = study.model.data
    if own is None or view.name not in own.views:
        return None
    if own[view.name] is study.data[view.name]:
        return view.summary.groups, view.summary.groups
    stored = align(study.model, own.with_views({view.name: own[view.name]}))
    copy = stored.views[view.name]
    ours, theirs = study.samples[view.rows], stored.samples[copy.rows]
    common = ours.isin(theirs)
    if not common.any():
        return None
    table = view if common.all() else view.select(np.flatnonzero(common))
    copy = copy.select(np.flatnonzero(theirs.isin(ours)), view.model_columns)
    return table.summary.groups, copy.summary.groups


def _are_same(table: list[Moments], copy: list[Moments]) -> bool:
    """Whether the user passed the processed data themselves."""
    return all(
        np.allclose(one.mean, other.mean, atol=ROUNDING) and np.allclose(one.raw_ss, other.raw_ss, ROUNDING)
        for one, other in zip(table, copy, strict=True)
    )


def _scales_against(table: list[Moments], copy: list[Moments], intercepts: Array, scaling: str) -> Array:
    """The median ratio of spreads: exact for any subset and order, and unmoved by a few altered features."""
    ours, theirs = (np.array([ratio(own.total_ss, own.count) for own in side]) for side in (table, copy))
    spreads = np.sqrt(ratio(ours, theirs))
    by_group = spreads if scaling == "group" else [spreads.ravel()] * len(spreads)
    scales = np.array([np.median(own[own > 0]) if (own > 0).any() else 1.0 for own in by_group])
    # Tables in other units have their means multiplied too. That factor is a fault, and must stay visible.
    seen = np.array([own.count > 0 for own in table])
    means = np.array([one.mean - s * other.mean for one, other, s in zip(table, copy, scales, strict=True)])
    means, saved = means[seen], intercepts[seen]
    factor = float(ratio(means @ saved, saved @ saved))
    proportional = np.linalg.norm(means - factor * saved) < RATIO_ROUNDING * np.linalg.norm(means)
    return scales / factor if proportional and factor > 0 and abs(factor - 1) > RATIO_ROUNDING else scales


def _describe(name: str, result: _Recovered, tool: str) -> Iterator[Note]:
    if result.centring in _CENTRINGS:
        yield Note(name, "recovered", _CENTRINGS[result.centring])
    if result.scaling == "view":
        message = (
            f"{tool} divided the view by {result.scales[0]:.7g}; the loadings are back in the data's units."
        )
        yield Note(name, "recovered", message)
    if result.scaling == "group":
        scales = listing([f"{scale:.7g}" for scale in result.scales])
        message = f"{tool} divided the groups by {scales}. So are these data; results are in those units."
        yield Note(name, "recovered", message)


def _recovered_model(study: Study, origin: Origin, done: dict[str, _Recovered]) -> Model:
    """A view stays unsaved if its table lacks features or many samples: the intercepts are still unknown."""
    model, groups = study.model, study.model.groups
    loadings, intercepts = dict(model.loadings), dict(model.intercepts)
    unsaved, group_scales = dict(origin.unsaved), dict(origin.group_scales)
    for name, result in done.items():
        features, saved = loadings[name].index, unsaved.pop(name).intercepts
        values = np.zeros((len(result.scales), len(features)))
        if result.centring == "stored":
            values += np.array(saved) / (result.scales[:, None] if result.scaling == "group" else 1.0)
        values[:, result.view.model_columns] = result.view.intercepts
        if result.scaling == "group":
            group_scales[name] = result.scales.tolist()
        else:
            loadings[name] = loadings[name] * result.scales[0]
        if result.centring in _CENTRINGS and len(result.view.features) < len(features):
            unsaved[name] = Unsaved((result.centring,))
        if result.centring in _CENTRINGS and len(study.samples) < MOST_SAMPLES * len(model.samples):
            unsaved[name] = origin.unsaved[name] if result.scaling == "none" else Unsaved((result.centring,))
        intercepts[name] = values[0] if groups is None else pd.DataFrame(values, groups.cat.categories)
    centred = tuple(name for name in origin.centred_views if name not in done)
    origin = replace(origin, unsaved=unsaved, group_scales=group_scales, centred_views=centred)
    return model.with_terms(loadings=loadings, intercepts=intercepts).with_details(
        origin=origin, data=study.data
    )

"""How far a noisy fit can be trusted at gaps, learned by hiding some more entries and going on with it."""

from collections.abc import Collection
from dataclasses import replace

import numpy as np
from scipy import sparse

from factorcheck.core.types import Array
from factorcheck.fit.blend import best_shares, depth_levels, depths
from factorcheck.fit.holdout import hide
from factorcheck.fit.nmf.gap_strength import GapGauge
from factorcheck.fit.nmf.inflation import inflated_views
from factorcheck.fit.nmf.problem import Factors
from factorcheck.fit.nmf.solver import NmfSolver
from factorcheck.fit.nmf.sweep import Sweep
from factorcheck.fit.nmf.views import NmfView
from factorcheck.fit.starts import Stopping, generator, run
from factorcheck.model.objective import Blend

#: A fit that calls for a weaker prior at its gaps is not worth fitting again.
NOISY = 0.05
#: Complete counts are fitted again, for the sake of new samples, if they are few and call for this much.
VERY_NOISY = 0.25
#: A fold hides one entry in `PARTS`. Small views get further folds, until this many have been hidden.
PARTS, MOST_FOLDS, ENOUGH_ENTRIES = 10, 4, 20_000
#: Errors are divided by this power of the feature's level and by a high depth, or a few would decide.
FEATURE_POWER = 0.25
#: Long enough for the fit to forget the hidden entries.
FORGETTING = Stopping(1e-4, 15)


def validated_blends(sweep: Sweep, factors: Factors, counts: Collection[str]) -> dict[str, Blend]:
    """For the views whose fit may predict badly. `counts` names those that hold whole numbers."""
    problem, rank = sweep.problem, factors.scores.shape[1]
    doubtful = set(inflated_views(problem, factors))
    if problem.is_small:
        doubtful |= {name for name in counts if sweep.gap_strengths.get(name, 0.0) >= VERY_NOISY}
    if problem.subsample is not None:
        factors = factors._replace(scores=factors.scores[np.isin(problem.samples, problem.subsample.samples)])
        problem = problem.subsample.under({number: view.family for number, view in enumerate(problem.views)})
    gauges = {}
    for number, view in enumerate(problem.views):
        if view.has_gaps or view.name in doubtful:
            gauge = GapGauge.of(view.capped or view, problem.places[number])
            strength = gauge.strength(view, factors.scores, factors.of_view(number), rank)
            if strength >= NOISY or len(view.family.curved_at_zero):
                gauges[number] = gauge
    if not gauges:
        return {}
    random = generator(0)
    folds = {number: _folds(gauge.values, random) for number, gauge in gauges.items()}
    fewest = min(int(np.count_nonzero(own >= 0)) for own in folds.values())
    found: dict[int, list[Array]] = {number: [] for number in gauges}
    for fold in range(min(-(-ENOUGH_ENTRIES * PARTS // fewest), MOST_FOLDS)):
        views = [
            _without(view, gauges[number].rows, folds[number] == fold) if number in gauges else view
            for number, view in enumerate(problem.views)
        ]
        solver = NmfSolver(replace(sweep, problem=replace(problem, views=views)), factors)
        refit = run(solver, FORGETTING, "Predicting hidden entries").solver.factors
        for number, gauge in gauges.items():
            fit = gauge.fit(views[number], refit.scores, refit.of_view(number))
            found[number].append(_differences(views[number], gauge.values, fit, folds[number] == fold))
    return {problem.views[n].name: _blend(problem.views[n], np.hstack(own)) for n, own in found.items()}


def _folds(values: Array, random: np.random.Generator) -> Array:
    """The fold of each observed entry, and -1 at the others."""
    folds, is_seen = np.full(values.shape, -1), ~np.isnan(values)
    folds[is_seen] = random.permutation(np.count_nonzero(is_seen)) % PARTS
    return folds


def _without(view: NmfView, rows: Array, is_hidden: Array) -> NmfView:
    among, columns = np.nonzero(is_hidden)
    mask = sparse.csr_array((np.ones(len(among), bool), (rows[among], columns)), view.matrix.shape)
    hidden = view.over(hide(view.matrix, mask))
    capped = view.capped and view.capped.over(hide(view.capped.matrix, mask))
    return replace(hidden, capped=capped).measured(view.family)


def _differences(view: NmfView, values: Array, fit: Array, is_hidden: Array) -> Array:
    """From the means of what `view` still holds: of the hidden values, of the fit and of the depths."""
    means, spreads = _means_and_spreads(view)
    values, fit, (rows, columns) = values * view.scale, fit * view.scale, np.nonzero(is_hidden)
    depth = depths(np.where(is_hidden, np.nan, values), means, spreads)[rows]
    plain, low, high = means[columns] * depth_levels(depth)
    differences = [values[is_hidden] - plain, fit[is_hidden] - plain, low, high]
    levels = np.maximum(spreads, means)[columns] / view.scale
    units = view.scale * levels**FEATURE_POWER * np.maximum(depth, 1)
    return np.asarray(differences / np.where(units > 0, units, np.inf))


def _blend(view: NmfView, differences: Array) -> Blend:
    means, spreads = _means_and_spreads(view)
    of_fit, of_low, of_high = best_shares(differences[0], differences[1:]).tolist()
    return Blend(of_fit, of_low, of_high, means.tolist(), spreads.tolist())


def _means_and_spreads(view: NmfView) -> tuple[Array, Array]:
    view = view.capped or view
    return view.moments.mean, view.spreads * view.scale

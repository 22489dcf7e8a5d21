"""The baseline of a group that the fit never saw, estimated from its own samples.

It starts as the average of the known groups', and takes up only what the factors cannot describe. Centring
the group's scores instead would move a batch of one cell type to the middle of the reference.
"""

from dataclasses import replace

import numpy as np

from factorcheck.core.errors import InputError, counted, listing
from factorcheck.core.notes import Note
from factorcheck.core.numerics import ratio
from factorcheck.core.types import Array
from factorcheck.fit.nmf.priors import SCALE_PRIOR, ScalePrior
from factorcheck.fit.projection.known import Baselines
from factorcheck.fit.projection.problem import ProjectionProblem
from factorcheck.linalg.solver import Constraints, solve_scores
from factorcheck.linalg.terms import TransposedTerm
from factorcheck.matrix.base import Matrix
from factorcheck.matrix.blocks import Partial
from factorcheck.model.predictor import Predictor
from factorcheck.stats.scan import FitBlock, scan

#: The baseline of fewer samples would be mostly their own noise. More than the second number add little.
LEAST_SAMPLES, MOST_SAMPLES = 5, 3000
#: Scores and baselines are fitted in turn. Further rounds only trade the one for the other.
ROUNDS = 3
#: Under a link, the precision of the prior on a shift: it keeps that of a feature without counts finite.
SHIFT_PRIOR = 1.0


def with_new_baselines(problem: ProjectionProblem) -> ProjectionProblem:
    """The same problem, if the model knows all its groups."""
    for group in problem.known.new_groups:
        samples = _samples_of(problem, group)
        starts = problem.known.baselines
        for _ in range(ROUNDS):
            problem = problem.with_baselines(_moved(problem.among(samples), group, starts))
        problem = replace(problem, notes=[*problem.notes, _described(problem, group, samples)])
    return problem


def _samples_of(problem: ProjectionProblem, group: int) -> Array:
    observed = np.unique(np.concatenate(list(problem.observed_rows.values())))
    samples = observed[problem.known.codes[observed] == group]
    if len(samples) < LEAST_SAMPLES:
        names = problem.known.group_names
        raise InputError(
            f"The group {names[group]!r} is new to the model, and has {counted(len(samples), 'sample')} with "
            f"data; its baseline needs {LEAST_SAMPLES}. Project more of its samples together, or assign "
            f"them to one of the known groups: {listing(names.delete(problem.known.new_groups))}."
        )
    return np.asarray(samples[:: -(-len(samples) // MOST_SAMPLES)])


def _moved(problem: ProjectionProblem, group: int, starts: dict[str, Baselines]) -> dict[str, Baselines]:
    """One round. `problem` holds the samples of this group alone."""
    moved = dict(problem.known.baselines)
    for views in problem.score_sets:
        solution, corrections, _ = problem.solve(views)
        for name in views:
            term, columns = problem.terms[name], problem.columns[name][0]
            fit = replace(term.predictor, scores=solution.scores[term.samples])
            if name in corrections:
                fit = replace(fit, size_factors=term.sample_sizes * corrections[name][term.samples])
            start, own = starts[name], moved[name]
            if not len(term.samples):
                continue
            if own.is_scaled and own.scales is not None and start.scales is not None:
                scales = own.scales.copy()
                scales[group, columns] = _best_scales(term.matrix, fit, group, start.scales[group, columns])
                moved[name] = own._replace(scales=scales)
            else:
                intercepts = own.intercepts.copy()
                fit = replace(fit, intercepts=start.intercepts[:, columns])
                intercepts[group, columns] = fit.intercepts[group] + _best_shifts(term.matrix, fit)
                moved[name] = own._replace(intercepts=intercepts)
    return moved


def _best_shifts(matrix: Matrix, fit: Predictor) -> Array:
    term = TransposedTerm.of(matrix, fit, np.ones((matrix.shape[0], 1)))
    prior = Constraints(False, np.zeros(1), np.full(1, 0.0 if fit.family.is_quadratic else SHIFT_PRIOR))
    return solve_scores([term], matrix.shape[1], prior).scores[:, 0]


def _best_scales(matrix: Matrix, fit: Predictor, group: int, start: Array) -> Array:
    """By NMF's update, under its prior about `start`. One step is nearly exact."""
    assert fit.scales is not None
    sums = scan(matrix, fit, {"scales": _scale_sums}, "Estimating a baseline")["scales"]
    noise = np.nan_to_num(ratio(2 * sums.total("loss"), sums.total("count")))
    relative = np.nan_to_num(ratio(fit.scales[group], start), nan=1.0)
    prior = ScalePrior(max(SCALE_PRIOR * float(noise), np.finfo(float).tiny))
    return np.asarray(start * prior.moved(relative, sums.total("up"), sums.total("down"), 1.0))


def _scale_sums(block: FitBlock) -> Partial:
    """By feature, the two parts of the gradient for the log of its scale; and the loss."""
    up, down = np.zeros((2, block.x.shape[1]))
    loss = count = 0.0
    for _, tile in block.shared_tiles():
        is_used = np.isfinite(tile.loss) & ~np.isnan(tile.x) & (tile.mean > 0)
        with np.errstate(all="ignore"):
            weights = block.family.rising_gradient(tile.mean)
            up += (weights * tile.x).sum(axis=0, where=is_used)
            down += (weights * tile.mean).sum(axis=0, where=is_used)
        loss, count = loss + tile.loss.sum(where=is_used), count + is_used.sum()
    return Partial({"up": up, "down": down, "loss": loss, "count": count})


def _described(problem: ProjectionProblem, group: int, samples: Array) -> Note:
    names = problem.known.group_names
    message = (
        f"The group {names[group]!r} is new to the model, which has "
        f"{listing(names.delete(problem.known.new_groups))}. Its baseline was estimated from "
        f"{len(samples):,} of its samples: it takes up what they share and the factors cannot describe, "
        "even a new cell type. Features and views that they lack have the known groups' average."
    )
    return Note("", "groups", message)

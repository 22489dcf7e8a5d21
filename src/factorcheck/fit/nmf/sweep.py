"""One iteration: new scores, then new loadings, in one pass over the leading view."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from factorcheck.core.numerics import ratio
from factorcheck.core.types import Array
from factorcheck.core.vectors import padded
from factorcheck.fit.nmf.count_term import CountTerm
from factorcheck.fit.nmf.kernels import group_totals
from factorcheck.fit.nmf.momentum import Swept
from factorcheck.fit.nmf.priors import AbsentSamplePrior, PriorAtGaps, ScalePrior
from factorcheck.fit.nmf.problem import Factors, Problem
from factorcheck.fit.nmf.rules import LeastSquaresRule, Moved, Pace, PositiveRule, pushed
from factorcheck.fit.nmf.terms import HuberTerm, SquaredTerm, Sums, Term, TiledTerm, packed
from factorcheck.fit.nmf.views import NmfView, ViewFit
from factorcheck.fit.nmf.worker import (
    MOST_LAST_STEPS,
    ROUGH_STEPS,
    SCORE_SUMS,
    BlockWorker,
    is_moving,
    on_rows,
)
from factorcheck.matrix.blocks import Partial

#: Under a large dispersion too high a fit costs little, and a bursty gene's could total 50 times its counts.
MOST_OVERSHOOT = 2.0
#: With the loadings fixed, a score may fall further in one step.
LAST_SHRINK = 0.1
ROUGH_MOMENTUM = 0.6


@dataclass(frozen=True)
class Sweep:
    """What stays the same from one iteration to the next."""

    problem: Problem
    #: Views x factors: which loadings may be other than 0.
    allowed: Array
    #: By view name, the thresholds of its outlier term.
    thresholds: dict[str, Array]
    #: The weight of the priors on absent samples and scales.
    prior_weight: float
    #: By view name, that of the prior at its gaps, if it has any.
    gap_strengths: dict[str, float] = field(default_factory=dict)
    #: Whether to do without Newton's steps, which are too dear for a rough fit.
    is_rough: bool = False

    @cached_property
    def absent_priors(self) -> dict[int, AbsentSamplePrior]:
        """By view number."""
        absent = self.problem.absent if self.prior_weight else {}
        return {
            number: AbsentSamplePrior(self.problem.views[number], places, self.prior_weight)
            for number, places in absent.items()
        }

    @cached_property
    def noise_loss(self) -> float:
        """About the most that the objective holds apart from the outliers."""
        problem = self.problem
        losses = [view.null_loss for view in problem.views]
        for number, view in enumerate(problem.views):
            if view.name in self.thresholds:
                noise = self.thresholds[view.name] / problem.settings.outlier_cutoffs[view.name]
                losses[number] = min(view.null_loss, view.matrix.shape[0] * float(noise @ noise) / 2)
        return float(problem.weights @ losses) if self.thresholds else np.inf

    def __call__(self, start: Factors, old: Factors, momentum: float, caution: float) -> Swept:
        """Iterate from `start`. The momentum acts on the step from `old`, the previous plain factors."""
        problem, rank, pace = self.problem, self.allowed.shape[1], Pace(momentum, caution)
        terms = self._terms(start, rank if problem.takes_newton_steps(rank) and not self.is_rough else 0)
        scores, sums = self._move_scores(terms, start.scores, old.scores, pace)
        objective, moves, scales = problem.score_penalty.of(scores.ahead), [], []
        for number, term in enumerate(terms):
            own = self._move_view(number, term, sums[number], scores.ahead, old.of_view(number), pace)
            objective += problem.weights[number] * own.loss
            moves.append(own.loadings)
            scales += [own.scales] if own.scales else []
        plain = Factors(scores.plain, [own.plain for own in moves], [own.plain for own in scales])
        ahead = Factors(scores.ahead, [own.ahead for own in moves], [own.ahead for own in scales])
        may_rise = terms[0].rank or start.scales
        return Swept(plain, ahead, objective, start._replace(scores=scores.ahead) if may_rise else None)

    def settled_scores(self, factors: Factors, is_rough: bool = False) -> Array:
        """The best scores for these loadings, by Newton's steps; or rough ones, by multiplicative steps."""
        terms = self._terms(factors, 0 if is_rough else self.allowed.shape[1])
        scores, sizes = factors.scores, np.vstack(factors.loadings).sum(axis=0)
        pace = Pace(ROUGH_MOMENTUM if is_rough else 0.0, 1.0, LAST_SHRINK)
        if len(terms) == 1:
            rule, levels = self._score_rule(terms, pace)
            kernel = (
                partial(BlockWorker.rough, rule=rule)
                if is_rough
                else partial(BlockWorker.settle, rule=rule, sizes=sizes)
            )
            return np.asarray(self._fold(kernel, terms, 0, scores, levels).rows["scores"])
        moved = Moved(scores, scores)
        for _ in range(ROUGH_STEPS if is_rough else MOST_LAST_STEPS):
            old, moved = (
                moved.plain,
                self._move_scores(terms, moved.ahead, moved.plain, pace, with_sums=False)[0],
            )
            if not is_moving(old, moved.plain, sizes).any():
                break
        return moved.plain

    def _terms(self, factors: Factors, rank: int) -> list[Term]:
        return [
            self._term(view, factors.of_view(number), rank) for number, view in enumerate(self.problem.views)
        ]

    def _term(self, view: NmfView, fit: ViewFit, rank: int) -> Term:
        """The quickest term for the view's loss."""
        family, thresholds = view.family, self.thresholds.get(view.name)
        if family.is_quadratic and fit.scales is None:
            pull = self.gap_strengths.get(view.name, 0.0)
            return (SquaredTerm if thresholds is None else HuberTerm)(view, fit, thresholds, rank, pull)
        skips_zeros = family.describes_counts and (thresholds is None or not len(family.curved_at_zero))
        return (CountTerm if skips_zeros else TiledTerm)(view, fit, thresholds, rank)

    def _move_scores(
        self, terms: list[Term], start: Array, old: Array, pace: Pace, with_sums: bool = True
    ) -> tuple[Moved, list[Sums]]:
        """The new scores, and each view's sums at the extrapolated ones."""
        problem, lead = self.problem, self.problem.lead
        rule, by_row = self._score_rule(terms, pace)
        others = [number for number in range(len(terms)) if number != lead]
        parts = self._other_parts(terms, others, start) if others else {}
        kernel = partial(BlockWorker.lead, rule=rule, with_sums=with_sums)
        found = self._fold(kernel, terms, lead, start, old, by_row, *map(parts.get, SCORE_SUMS))
        scores = Moved(found.rows["plain"], found.rows["ahead"])
        if len(scores.plain) < len(start):
            rest = slice(len(scores.plain), None)
            absent = rule.move(
                start[rest], old[rest], {n: own[rest] for n, own in parts.items()}, by_row[rest]
            )
            scores = Moved(*map(np.concatenate, zip(scores, absent, strict=True)))
        sums = [found.sums] * len(terms)
        for number in others if with_sums else ():
            own = scores.ahead[problem.places[number]]
            sums[number] = self._fold(BlockWorker.loading_sums, terms, number, own).sums
        return scores, sums

    def _fold(self, kernel: Callable[..., Partial], terms: list[Term], number: int, *by_row: Any) -> Partial:
        """One pass of `kernel(worker, rows, *by_row)` over a view."""
        problem, term, prior = self.problem, terms[number], None
        view, dtype = problem.views[number], term.loadings.dtype.type
        if (strength := self.gap_strengths.get(view.name)) and not isinstance(term, SquaredTerm):
            weights = strength * view.precision
            prior = PriorAtGaps(term, weights.astype(dtype), view.feature_means.astype(dtype))
        worker = BlockWorker(term, prior, float(problem.weights[number]), problem.is_squared)
        return view.standardised(dtype).blocks.fold(partial(on_rows, kernel, worker), view.groups, *by_row)

    def _other_parts(self, terms: list[Term], others: list[int], scores: Array) -> Sums:
        """The sums for all samples' scores, from all but the leading view's data."""
        problem, parts = self.problem, Sums()
        for number in others:
            places = problem.places[number]
            for name, own in self._fold(BlockWorker.score_rows, terms, number, scores[places]).rows.items():
                if name not in parts:
                    parts[name] = np.zeros((len(scores), own.shape[1]), scores.dtype)
                parts[name][places] += own
        for number, prior in self.absent_priors.items():
            gram, target = (problem.weights[number] * own for own in prior.on_scores(terms[number].loadings))
            parts["up"][prior.places] += target
            if "down" in parts:
                parts["down"][prior.places] += scores[prior.places] @ gram
            if "hessian" in parts:
                parts["hessian"][prior.places] += packed(gram, terms[number].rank)
        return parts

    def _score_rule(self, terms: list[Term], pace: Pace) -> tuple[LeastSquaresRule | PositiveRule, Array]:
        """The rule for the scores, and what it needs to know of each sample."""
        problem, rank = self.problem, self.allowed.shape[1]
        if not problem.is_squared:
            used = np.asarray(self.allowed.any(axis=0))
            return PositiveRule(used, problem.score_penalty, problem.exponent, pace), problem.sample_levels
        sets, kinds = problem.patterns
        by_view = np.array([(term.loadings.T @ term.loadings)[:rank, :rank] for term in terms], float)
        weights = np.where(sets, 1, self.prior_weight) * problem.weights
        grams = (weights @ by_view.reshape(len(terms), -1)).reshape(-1, rank, rank)
        return LeastSquaresRule(grams, problem.score_penalty, pace.momentum), kinds

    def _move_view(
        self, number: int, term: Term, sums: Sums, scores: Array, old: ViewFit, pace: Pace
    ) -> "_ViewMove":
        view, allowed = self.problem.views[number], self.allowed[number]
        prior, penalty = self.absent_priors.get(number), self.problem.loading_penalties[number]
        if isinstance(term, SquaredTerm):
            sums = sums if prior is None else prior.added_to_squared(sums, scores)
            gram, targets = sums["gram"][: len(allowed), : len(allowed)], sums["up"]
            if not allowed.all():
                gram, targets = (
                    gram * np.outer(allowed, allowed),
                    targets * padded(allowed[None], targets.dtype),
                )
            rule = LeastSquaresRule(gram[None], penalty, pace.momentum)
            moved = rule.move(term.loadings, old.loadings, {"up": targets})
            # The objective is that of one set of factors, at which the other views have not moved yet.
            loadings = term.loadings if term.rank else moved.plain
            return _ViewMove(moved, None, term.bound(sums, loadings) + penalty.of(loadings))
        down = term.loading_down(sums)
        own = sums | {"down": down + sums["prior"] if "prior" in sums else down}
        own = own if prior is None else prior.added_to_others(own, scores, term)
        positive = PositiveRule(allowed, penalty, self.problem.exponent, pace)
        moved = positive.move(term.loadings, old.loadings, own, view.feature_means)
        if len(view.family.curved_at_zero):
            moved = _within_totals(moved, view, scores[self.problem.places[number]], term.scales)
        loss = float(term.constant + own["loss"]) + penalty.of(term.loadings)
        if term.scales is None or old.scales is None:
            return _ViewMove(moved, None, loss)
        # The loadings' step has already corrected the level that a feature has in all groups.
        before, after = (np.einsum("jk,jk->j", down, own) for own in (term.loadings, moved.plain))
        lowering = sums["scale_down"] * np.nan_to_num(ratio(after, before), nan=1.0)
        scale_prior, power = ScalePrior.of(view, self.prior_weight), self.problem.exponent * pace.caution
        scales = scale_prior.moved(term.scales, sums["scale_up"], lowering, power)
        return _ViewMove(
            moved, pushed(scales, old.scales, pace.momentum), loss + scale_prior.loss(term.scales)
        )


class _ViewMove(NamedTuple):
    loadings: Moved
    scales: Moved | None
    #: With the priors and the penalty.
    loss: float


def _within_totals(loadings: Moved, view: NmfView, scores: Array, scales: Array | None) -> Moved:
    """With the loadings of each feature that has a dispersion cut back to `MOST_OVERSHOOT` times its data."""
    curved = view.family.curved_at_zero
    totals = group_totals(scores, view.groups, view.groups.max() + 1 if scales is None else len(scales))
    by_feature = totals.sum(axis=0) if scales is None else scales[:, curved].T @ totals
    limits = MOST_OVERSHOOT * len(scores) * view.feature_means[curved]
    for own in loadings:
        own[curved] *= np.fmin(ratio(limits, (own[curved] * by_feature).sum(axis=1)), 1)[:, None]
    return loadings

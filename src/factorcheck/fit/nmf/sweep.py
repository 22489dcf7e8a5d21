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
from factorcheck.fit.nmf.momentum import Swept
from factorcheck.fit.nmf.priors import AbsentSamplePrior, PriorAtGaps, ScalePrior
from factorcheck.fit.nmf.problem import Factors, Problem
from factorcheck.fit.nmf.rules import LeastSquaresRule, Moved, Pace, PositiveRule, pushed
from factorcheck.fit.nmf.terms import HuberTerm, Rows, SquaredTerm, Sums, Term, TiledTerm, added, packed
from factorcheck.fit.nmf.views import NmfView, ViewFit
from factorcheck.matrix.blocks import Partial

_SCORE_SUMS = ("up", "down", "hessian")
#: A last step of the scores this small leaves an error near to that of float32.
LAST_STEP, MOST_LAST_STEPS = 1e-3, 20
#: With the loadings fixed, a score may fall further in one step.
LAST_SHRINK = 0.1
#: Multiplicative steps cost a fraction of Newton's, and these bring scores from nothing to near their best.
ROUGH_STEPS, ROUGH_MOMENTUM = 10, 0.6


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
        terms = self._terms(start, rank if problem.takes_newton_steps(rank) else 0)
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
                partial(_Worker.rough, rule=rule)
                if is_rough
                else partial(_Worker.settle, rule=rule, sizes=sizes)
            )
            return np.asarray(self._fold(kernel, terms, 0, scores, levels).rows["scores"])
        moved = Moved(scores, scores)
        for _ in range(ROUGH_STEPS if is_rough else MOST_LAST_STEPS):
            old, moved = (
                moved.plain,
                self._move_scores(terms, moved.ahead, moved.plain, pace, with_sums=False)[0],
            )
            if not _is_moving(old, moved.plain, sizes).any():
                break
        return moved.plain

    def _terms(self, factors: Factors, rank: int) -> list[Term]:
        return [
            _term(view, factors.of_view(number), self.thresholds.get(view.name), rank)
            for number, view in enumerate(self.problem.views)
        ]

    def _move_scores(
        self, terms: list[Term], start: Array, old: Array, pace: Pace, with_sums: bool = True
    ) -> tuple[Moved, list[Sums]]:
        """The new scores, and each view's sums at the extrapolated ones."""
        problem, lead = self.problem, self.problem.lead
        rule, by_row = self._score_rule(terms, pace)
        others = [number for number in range(len(terms)) if number != lead]
        parts = self._other_parts(terms, others, start) if others else {}
        kernel = partial(_Worker.lead, rule=rule, with_sums=with_sums)
        found = self._fold(kernel, terms, lead, start, old, by_row, *map(parts.get, _SCORE_SUMS))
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
            sums[number] = self._fold(_Worker.loading_sums, terms, number, own).sums
        return scores, sums

    def _fold(self, kernel: Callable[..., Partial], terms: list[Term], number: int, *by_row: Any) -> Partial:
        """One pass of `kernel(worker, rows, *by_row)` over a view."""
        problem, term, prior = self.problem, terms[number], None
        view, dtype = problem.views[number], term.loadings.dtype.type
        if strength := self.gap_strengths.get(view.name):
            weights = strength * view.precision
            prior = PriorAtGaps(term, weights.astype(dtype), view.feature_means.astype(dtype))
        worker = _Worker(term, prior, float(problem.weights[number]), problem.is_squared)
        return view.standardised(dtype).blocks.fold(partial(_on_rows, kernel, worker), view.groups, *by_row)

    def _other_parts(self, terms: list[Term], others: list[int], scores: Array) -> Sums:
        """The sums for all samples' scores, from all but the leading view's data."""
        problem, parts = self.problem, Sums()
        for number in others:
            places = problem.places[number]
            for name, own in self._fold(_Worker.score_rows, terms, number, scores[places]).rows.items():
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


def _term(view: NmfView, fit: ViewFit, thresholds: Array | None, rank: int) -> Term:
    """The quickest term for the view's loss."""
    family = view.family
    if family.is_quadratic and fit.scales is None:
        return (SquaredTerm if thresholds is None else HuberTerm)(view, fit, thresholds, rank)
    skips_zeros = family.describes_counts and (thresholds is None or not len(family.curved_at_zero))
    return (CountTerm if skips_zeros else TiledTerm)(view, fit, thresholds, rank)


def _is_moving(old: Array, new: Array, sizes: Array) -> Array:
    return np.asarray(np.abs(new - old) @ sizes > LAST_STEP * (new @ sizes))


def _on_rows(
    kernel: Callable[..., Partial], worker: "_Worker", block: Any, groups: Array, *by_row: Any
) -> Partial:
    return kernel(worker, Rows(block, groups), *by_row)


class _Worker(NamedTuple):
    """All that a block needs of its view."""

    term: Any
    prior: PriorAtGaps | None
    weight: float
    is_squared: bool

    def score_rows(self, rows: Rows, scores: Array) -> Partial:
        term = self.term
        sums = {"up": term.target(rows, scores)} if self.is_squared else term.score_sums(rows, scores)
        if self.prior and rows.gaps:
            sums = self.prior.add_to_scores(sums, rows.gaps, scores)
        return Partial(
            rows=sums if self.weight == 1 else {name: self.weight * own for name, own in sums.items()}
        )

    def loading_sums(self, rows: Rows, scores: Array) -> Partial:
        sums = self.term.loading_sums(rows, scores)
        if self.prior and rows.gaps:
            sums = self.prior.add_to_loadings(sums, rows.gaps, scores)
        return Partial(sums)

    def rough(self, rows: Rows, scores: Array, levels: Array, rule: Any) -> Partial:
        """Several steps of the scores of a lone view's block, so that it is read but once."""
        moved = Moved(scores, scores)
        for _ in range(ROUGH_STEPS):
            moved = rule.move(moved.ahead, moved.plain, self.score_rows(rows, moved.ahead).rows, levels)
        return Partial(rows={"scores": moved.plain})

    def settle(self, rows: Rows, scores: Array, levels: Array, rule: Any, sizes: Array) -> Partial:
        """Likewise, until each row rests."""
        scores, active = scores.copy(), np.arange(len(scores))
        for _ in range(MOST_LAST_STEPS):
            old = scores[active]
            scores[active] = new = rule.move(old, old, self.score_rows(rows, old).rows, levels[active]).plain
            if not len(moving := np.flatnonzero(_is_moving(old, new, sizes))):
                break
            if 2 * len(moving) < len(active):
                rows, active = rows.only(moving), active[moving]
        return Partial(rows={"scores": scores})

    def lead(
        self, rows: Rows, start: Array, old: Array, by_row: Array, *rest: Any, rule: Any, with_sums: bool
    ) -> Partial:
        """Move the block's scores, given the `rest` of the views' sums, and sum for the loadings."""
        others: Sums = {name: own for name, own in zip(_SCORE_SUMS, rest, strict=True) if own is not None}
        moved = rule.move(start, old, added(self.score_rows(rows, start).rows, others), by_row)
        return Partial(self.loading_sums(rows, moved.ahead).sums if with_sums else {}, moved._asdict())

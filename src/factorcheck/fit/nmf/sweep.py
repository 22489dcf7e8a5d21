"""One iteration: new scores, then new loadings, in one pass over the leading view."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from factorcheck.core.types import Array
from factorcheck.fit.nmf.momentum import Swept
from factorcheck.fit.nmf.priors import AbsentSamplePrior, GapPrior
from factorcheck.fit.nmf.problem import Factors, Problem
from factorcheck.fit.nmf.rules import LeastSquaresRule, Moved, RatioRule
from factorcheck.fit.nmf.terms import SquaredTerm, Sums, Term, term_for
from factorcheck.matrix.blocks import Partial
from factorcheck.matrix.standardised import StandardisedBlock


@dataclass(frozen=True)
class Sweep:
    """What stays the same from one iteration to the next."""

    problem: Problem
    #: Views x factors: which loadings may be other than 0.
    allowed: Array
    #: By view name, the thresholds of its outlier term.
    thresholds: dict[str, Array]
    #: The weight of the priors on absent samples and, in a trial fit, on gaps.
    prior_weight: float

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
        problem, exponent = self.problem, caution * self.problem.exponent
        terms = [
            term_for(view, loadings, self.thresholds.get(view.name))
            for view, loadings in zip(problem.views, start.loadings, strict=True)
        ]
        scores, sums = self._move_scores(terms, start.scores, old.scores, momentum, exponent)
        objective, moves = problem.score_penalty.of(scores.ahead), []
        for number, term in enumerate(terms):
            moved, loss = self._move_loadings(
                number, term, sums[number], scores.ahead, old.loadings[number], momentum, exponent
            )
            objective += problem.weights[number] * loss
            moves.append(moved)
        plain = Factors(scores.plain, [moved.plain for moved in moves])
        return Swept(plain, Factors(scores.ahead, [moved.ahead for moved in moves]), objective)

    def _move_scores(
        self, terms: list[Term], start: Array, old: Array, momentum: float, exponent: float
    ) -> tuple[Moved, list[Sums]]:
        """The new scores, and each view's sums at the extrapolated ones."""
        problem, lead = self.problem, self.problem.lead
        rule, by_row = self._score_rule(terms, momentum, exponent)
        others = [number for number in range(len(terms)) if number != lead]
        parts = self._other_parts(terms, others, start) if others else None
        found = self._fold(partial(_Worker.lead, rule=rule), terms, lead, start, old, parts, by_row)
        scores = Moved(found.rows["plain"], found.rows["ahead"])
        if parts is not None and len(scores.plain) < len(start):
            rest = slice(len(scores.plain), None)
            absent = rule.move(start[rest], old[rest], *parts[rest].swapaxes(0, 1).copy(), by_row[rest])
            scores = Moved(*map(np.concatenate, zip(scores, absent, strict=True)))
        sums = [found.sums] * len(terms)
        for number in others:
            own = scores.ahead[problem.places[number]]
            sums[number] = self._fold(_Worker.loading_sums, terms, number, own).sums
        return scores, sums

    def _fold(self, kernel: Callable[..., Partial], terms: list[Term], number: int, *by_row: Any) -> Partial:
        """One pass of `kernel(worker, block, *rows)` over a view."""
        problem, term, prior = self.problem, terms[number], None
        view, dtype = problem.views[number], term.loadings.dtype.type
        if problem.is_trial and self.prior_weight:
            weights = self.prior_weight * view.precision
            prior = GapPrior(term, weights.astype(dtype), view.feature_means.astype(dtype))
        worker = _Worker(term, prior, float(problem.weights[number]), problem.is_squared)
        return view.standardised(dtype).blocks.fold(partial(kernel, worker), *by_row)

    def _other_parts(self, terms: list[Term], others: list[int], scores: Array) -> Array:
        """Samples x (`up`, and `down` if needed) x factors, from all but the leading view's data."""
        problem = self.problem
        parts = np.zeros((len(scores), 1 if problem.is_squared else 2, scores.shape[1]), scores.dtype)
        for number in others:
            places = problem.places[number]
            parts[places] += self._fold(_Worker.stacked_parts, terms, number, scores[places]).rows["parts"]
        for number, prior in self.absent_priors.items():
            gram, target = prior.on_scores(terms[number].loadings)
            parts[prior.places, 0] += problem.weights[number] * target
            if not problem.is_squared:
                parts[prior.places, 1] += problem.weights[number] * (scores[prior.places] @ gram)
        return parts

    def _score_rule(self, terms: list[Term], momentum: float, exponent: float) -> tuple[Any, Array]:
        """The rule for the scores, and what it needs to know of each sample."""
        problem, rank = self.problem, self.allowed.shape[1]
        if not problem.is_squared:
            used = _padded(np.asarray(self.allowed.any(axis=0)), terms[0].loadings)
            return RatioRule(used, problem.score_penalty, exponent, momentum), problem.sample_levels
        sets, kinds = problem.patterns
        by_view = np.array([(term.loadings.T @ term.loadings)[:rank, :rank] for term in terms], float)
        grams = np.tensordot(np.where(sets, 1, self.prior_weight) * problem.weights, by_view, 1)
        return LeastSquaresRule(grams, problem.score_penalty, momentum), kinds

    def _move_loadings(
        self, number: int, term: Term, sums: Sums, scores: Array, old: Array, momentum: float, exponent: float
    ) -> tuple[Moved, float]:
        """A view's new loadings, and its loss with their penalty."""
        allowed, penalty = self.allowed[number], self.problem.loading_penalties[number]
        prior = self.absent_priors.get(number)
        if isinstance(term, SquaredTerm):
            sums = sums if prior is None else prior.added_to_squared(sums, scores)
            gram = sums["gram"][: len(allowed), : len(allowed)] * np.outer(allowed, allowed)
            targets = sums["up"] if allowed.all() else sums["up"] * _padded(allowed, old)
            moved = LeastSquaresRule(gram[None], penalty, momentum).move(term.loadings, old, targets)
            return moved, term.bound(sums, moved.plain) + penalty.of(moved.plain)
        rule = RatioRule(_padded(allowed, old), penalty, exponent, momentum)
        levels = self.problem.views[number].feature_means
        up, down, loss = sums["up"], term.loading_down(sums), term.value(sums)
        down = down + sums["prior"] if "prior" in sums else down
        if prior is not None:
            up, down, loss = prior.added_to_ratio(up, down, loss, scores, term.loadings)
        return rule.move(term.loadings, old, up, down, levels), loss + penalty.of(term.loadings)


def _padded(flags: Array, like: Array) -> Array:
    padded = np.zeros(like.shape[1], like.dtype)
    padded[: len(flags)] = flags
    return padded


class _Worker(NamedTuple):
    """All that a block needs of its view."""

    term: Any
    prior: GapPrior | None
    weight: float
    is_squared: bool

    def score_parts(self, rows: StandardisedBlock, scores: Array) -> list[Array]:
        term = self.term
        parts = [term.target(rows, scores)] if self.is_squared else list(term.score_sums(rows, scores))
        if self.prior and rows.gaps:
            parts = self.prior.add_to_scores(parts, rows.gaps, scores)
        return parts if self.weight == 1 else [self.weight * part for part in parts]

    def stacked_parts(self, rows: StandardisedBlock, scores: Array) -> Partial:
        return Partial(rows={"parts": np.stack(self.score_parts(rows, scores), axis=1)})

    def loading_sums(self, rows: StandardisedBlock, scores: Array) -> Partial:
        sums = self.term.loading_sums(rows, scores)
        if self.prior and rows.gaps:
            sums = self.prior.add_to_loadings(sums, rows.gaps, scores)
        return Partial(sums)

    def lead(
        self, rows: StandardisedBlock, start: Array, old: Array, rest: Array | None, by_row: Array, rule: Any
    ) -> Partial:
        """Move the block's scores, given the `rest` of the views' parts, and sum for the loadings."""
        parts = self.score_parts(rows, start)
        if rest is not None:
            parts = [part + rest[:, side] for side, part in enumerate(parts)]
        moved = rule.move(start, old, *parts, by_row)
        return Partial(self.loading_sums(rows, moved.ahead).sums, moved._asdict())

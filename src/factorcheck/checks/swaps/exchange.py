"""The evidence that two rows of `targets` belong in each other's place, given `predictors`.

Ridge regression predicts the targets, and a multivariate t distribution describes its errors, so that one
odd sample is not enough to make a pair. Each pair is judged by a fit that has seen neither of its rows. The
evidence for undoing a planted swap is then minus the evidence for making it, and power costs no refit.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import gammaln

from factorcheck.core.types import Array

#: Pairs are sought among this many of the worst-predicted rows; the best few are then judged exactly.
MOST_SUSPECTS, MOST_CANDIDATES = 400, 200
PENALTIES = np.logspace(-4, 2, 13)
DEGREES_OF_FREEDOM = np.array([2.0, 3, 4, 6, 9, 14, 25, 50])
#: Errors are never taken to be below this fraction of a target's variance, however exact the fit.
LEAST_ERROR = 1e-3
#: A direction counts if the variance predicted along it is this multiple of the error variance.
LEAST_SIGNAL = 0.15
#: Rounding error: a direction of the predictors, or a target's variance, beside the largest.
NO_DIRECTION, NO_SPREAD = 1e-10, 1e-6
#: A row that alone makes a direction of the covariance is far from the others, but not infinitely.
LEAST_REMAINDER = 1e-9
#: Rounds of reweighting for the t distribution's covariance and for its scale. Both settle quickly.
COVARIANCE_ROUNDS, SCALE_ROUNDS = 4, 3


@dataclass(frozen=True)
class Ridge:
    """One ridge regression per target, each with the penalty that predicts it best."""

    targets: Array
    #: Rows x directions; orthonormal over the training rows.
    basis: Array
    #: Directions x targets: how much of each direction a target's fit keeps.
    kept: Array
    errors: Array
    training: Array

    @classmethod
    def of(cls, targets: Array, predictors: Array, training: Array) -> "Ridge":
        """Fit to the rows where `training` is true."""
        centred = predictors - predictors[training].mean(axis=0)
        energies, vectors = np.linalg.eigh(centred[training].T @ centred[training])
        real = energies > NO_DIRECTION * energies[-1]
        energies = energies[real]
        constant = np.full((len(targets), 1), training.sum() ** -0.5)
        basis = np.hstack([constant, centred @ (vectors[:, real] / np.sqrt(energies))])
        shrunk = energies[:, None] / (energies[:, None] + PENALTIES * energies.max(initial=0))
        options = np.vstack([np.ones(len(PENALTIES)), shrunk])

        seen, wanted = basis[training], targets[training]
        products, free = seen.T @ wanted, 1 - np.square(seen) @ options
        losses = [
            np.square((wanted - seen @ (products * option[:, None])) / own[:, None]).sum(axis=0)
            for option, own in zip(options.T, free.T, strict=True)
        ]
        kept = options[:, np.argmin(losses, axis=0)]
        return cls(targets, basis, kept, targets - basis @ (products * kept), training)

    def errors_without_each(self) -> Array:
        """The error at each row of a fit that has not seen it."""
        errors = self.errors.copy()
        errors[self.training] /= 1 - np.square(self.basis[self.training]) @ self.kept
        return errors

    def errors_without_both(self, one: Array, other: Array) -> tuple[Array, Array]:
        """The errors at pairs of rows of a fit that has seen neither."""
        first, second = self.basis[one], self.basis[other]
        saw_one, saw_other = self.training[one, None], self.training[other, None]
        between = (first * second) @ self.kept
        a, b = 1 - saw_one * (np.square(first) @ self.kept), saw_other * between
        c, d = saw_one * between, 1 - saw_other * (np.square(second) @ self.kept)
        determinant = a * d - b * c
        return (
            (d * self.errors[one] + b * self.errors[other]) / determinant,
            (c * self.errors[one] + a * self.errors[other]) / determinant,
        )


@dataclass(frozen=True)
class Exchange:
    """A regression, and the t distribution of its errors in the directions that it predicts."""

    ridge: Ridge
    #: Whitens errors. The first `used` directions are the predicted ones.
    whiten: Array
    used: int
    degrees_of_freedom: float
    #: Turns a squared whitened error into the t distribution's own units.
    scale: float
    #: Each row's whitened error when it is left out, and its weight in the errors' covariance.
    errors: Array
    weights: Array

    @classmethod
    def of(cls, targets: Array, predictors: Array, training: Array) -> "Exchange":
        """Fit both to the rows where `training` is true."""
        ridge = Ridge.of(targets, predictors, training)
        errors, weights = ridge.errors_without_each(), np.zeros(len(targets))
        whiten, weights[training] = _whitening(errors[training], targets[training].var(axis=0))
        # Directions that nothing predicts say nothing of a swap, and would hide how wild the others are.
        predicted = (targets - errors)[training] @ whiten
        signal, directions = np.linalg.eigh(np.atleast_2d(np.cov(predicted.T)))
        whiten, used = whiten @ directions[:, ::-1], max(int((signal > LEAST_SIGNAL).sum()), 1)
        errors = errors @ whiten
        degrees_of_freedom, scale = _best_t(_left_out(errors[training], weights[training], used), used)
        return cls(ridge, whiten, used, degrees_of_freedom, scale, errors, weights)

    def gains(self, one: Array, other: Array) -> Array:
        """2 x pairs: how far the log likelihood of each row rises in the other's place."""
        first, second = (errors @ self.whiten for errors in self.ridge.errors_without_both(one, other))
        step = (self.ridge.targets[other] - self.ridge.targets[one]) @ self.whiten
        errors = np.stack([first, second, second - step, first + step], axis=1)
        own = np.stack([self.errors[rows] * np.sqrt(self.weights[rows, None]) for rows in (one, other)], 1)
        # The length in the used directions, given the others, is the whole length less theirs.
        rest = slice(self.used, None)
        distances = _lengths_without(own, errors) - _lengths_without(own[..., rest], errors[..., rest])
        costs = self._cost(np.maximum(distances, 0)).T
        return np.asarray(costs[:2] - costs[2:])

    def candidates(self, least: float) -> Array:
        """2 x pairs that are worth judging exactly. A swap with evidence leaves both rows badly predicted."""
        rows = np.flatnonzero(self.misfits >= self._suspicious)[: 2 * MOST_SUSPECTS]
        placed = self.ridge.targets[rows] @ self.whiten[:, : self.used]
        predicted = placed - self.errors[rows, : self.used]
        crossed = np.square(placed).sum(axis=1)[:, None] - 2 * placed @ predicted.T
        crossed += np.square(predicted).sum(axis=1)
        gains = self._cost(self.misfits[rows]) - self._cost(np.maximum(crossed, 0))
        evidence = np.triu(gains + gains.T, 1)
        one, other = np.nonzero(evidence > least)
        best = np.argsort(-evidence[one, other], kind="stable")[:MOST_CANDIDATES]
        return np.stack([rows[one[best]], rows[other[best]]])

    def would_be_suspects(self, one: Array, other: Array) -> Array:
        """Whether `candidates` would consider these pairs, had they been swapped."""
        step = (self.ridge.targets[other] - self.ridge.targets[one]) @ self.whiten
        errors = np.stack([self.errors[one] + step, self.errors[other] - step])[..., : self.used]
        return np.asarray(np.square(errors).sum(axis=2).min(axis=0) >= self._suspicious)

    @cached_property
    def misfits(self) -> Array:
        """Each row's squared whitened error in the predicted directions."""
        return np.asarray(np.square(self.errors[:, : self.used]).sum(axis=1))

    @cached_property
    def _suspicious(self) -> float:
        if len(self.errors) <= MOST_SUSPECTS:
            return 0.0
        return float(np.partition(self.misfits, -MOST_SUSPECTS)[-MOST_SUSPECTS])

    def _cost(self, distances: Array) -> Array:
        shape = (self.degrees_of_freedom + self.used) / 2
        return np.asarray(shape * np.log1p(distances * (self.scale / self.degrees_of_freedom)))


def _whitening(errors: Array, variances: Array) -> tuple[Array, Array]:
    """The matrix that whitens errors, by a covariance in which wild rows weigh less; and those weights."""
    n, k = errors.shape
    floor = LEAST_ERROR * np.maximum(variances, NO_SPREAD * variances.max())
    shrinkage = k / (n + k) / 2
    weights = np.full(n, 1 / n)
    for _ in range(COVARIANCE_ROUNDS):
        used = weights * (1 - shrinkage)
        scatter = (errors.T * used) @ errors + np.diag(shrinkage * (weights @ np.square(errors)) + floor)
        whiten = np.linalg.inv(np.linalg.cholesky(scatter)).T
        distances = _left_out(errors @ whiten, used, k)
        degrees_of_freedom, scale = _best_t(distances, k)
        weights = 1 / (degrees_of_freedom + distances * scale)
        weights /= weights.sum()
    return whiten, used


def _left_out(whitened: Array, weights: Array, used: int) -> Array:
    """Each row's squared length in the first `used` directions, under the covariance of the other rows."""
    first, rest = np.square(whitened[:, :used]).sum(axis=1), np.square(whitened[:, used:]).sum(axis=1)
    remainder = (1 - weights * rest) * (1 - weights * (first + rest))
    return np.asarray(first / np.maximum(remainder, LEAST_REMAINDER))


def _lengths_without(own: Array, errors: Array) -> Array:
    """Squared lengths of whitened errors, once two rows are out of the covariance (Woodbury's identity)."""
    along, kept = own @ errors.mT, np.eye(2) - own @ own.mT
    a, b, d = kept[:, 0, :1], kept[:, 0, 1:], kept[:, 1, 1:]
    first, second = along[:, 0], along[:, 1]
    restored = (d * first**2 - 2 * b * first * second + a * second**2) / (a * d - b * b)
    return np.asarray(np.einsum("pij,pij->pi", errors, errors) + restored)


def _best_t(distances: Array, k: int) -> tuple[float, float]:
    """The degrees of freedom and the scale under which squared distances in `k` dimensions are likeliest."""
    nu, scales = DEGREES_OF_FREEDOM[:, None], np.ones((len(DEGREES_OF_FREEDOM), 1))
    for _ in range(SCALE_ROUNDS):
        weights = 1 / (nu + distances * scales)
        typical = (weights @ distances)[:, None] / weights.sum(axis=1, keepdims=True)
        scales = k / np.maximum(typical, k / 2)
    likelihood = gammaln((nu + k) / 2) - gammaln(nu / 2) + k / 2 * np.log(scales / nu)
    likelihood -= (nu + k) / 2 * np.log1p(distances * scales / nu).mean(axis=1, keepdims=True)
    best = int(np.argmax(likelihood))
    return float(DEGREES_OF_FREEDOM[best]), float(scales[best, 0])

"""The evidence that two rows of `targets` belong in each other's place, given `predictors`.

Ridge regression predicts the targets, and a multivariate t distribution describes its errors, so that one
odd sample is not enough to make a pair. Each pair is judged by a fit that has seen neither of its rows. The
evidence for undoing a planted swap is then minus the evidence for making it, and power costs no refit.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import gammaln

from factorcheck.core.types import Array

#: The regression is learned from at most this many rows.
MOST_TRAINING = 3000
#: Pairs are sought among this many of the worst-predicted rows; the best few are then judged exactly.
MOST_SUSPECTS, MOST_CANDIDATES = 600, 200
PENALTIES = np.logspace(-4, 2, 13)
FREEDOMS = np.array([2.0, 3, 4, 6, 9, 14, 25, 50])
#: Errors are never taken to be below this fraction of a target's variance, however exact the fit.
LEAST_ERROR = 1e-3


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
        real = energies > 1e-10 * energies[-1]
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
    """A regression, and the t distribution of its errors."""

    ridge: Ridge
    whiten: Array
    freedom: float
    #: Each row's whitened error when it is left out, and its weight in the errors' covariance.
    errors: Array
    weights: Array
    #: Turns a squared whitened error into the t distribution's own units.
    scale: float

    @classmethod
    def of(cls, targets: Array, predictors: Array, priority: Array) -> "Exchange":
        """Fit both, to the rows of lowest `priority` if there are many."""
        training = np.zeros(len(targets), dtype=bool)
        training[np.argsort(priority)[:MOST_TRAINING]] = True
        ridge = Ridge.of(targets, predictors, training)
        errors = ridge.errors_without_each()
        seen = errors[training]
        n, k = seen.shape
        variances = targets[training].var(axis=0)
        floor = LEAST_ERROR * np.maximum(variances, 1e-6 * variances.max())
        shrinkage = k / (n + k) / 2
        weights = np.full(n, 1 / n)
        for _ in range(4):
            used = weights * (1 - shrinkage)
            scatter = (seen.T * used) @ seen + np.diag(shrinkage * (weights @ np.square(seen)) + floor)
            whiten = np.linalg.inv(np.linalg.cholesky(scatter)).T
            distances = np.square(seen @ whiten).sum(axis=1)
            distances /= np.maximum(1 - used * distances, 1e-9)
            freedom, scale = _best_t(distances, k)
            weights = 1 / (freedom + distances * scale)
            weights /= weights.sum()
        all_weights = np.zeros(len(targets))
        all_weights[training] = used
        return cls(ridge, whiten, freedom, errors @ whiten, all_weights, scale)

    def gains(self, one: Array, other: Array) -> Array:
        """How far the log likelihood of each row rises in the other's place: (t, normal) x 2 x pairs."""
        first, second = (errors @ self.whiten for errors in self.ridge.errors_without_both(one, other))
        step = (self.ridge.targets[other] - self.ridge.targets[one]) @ self.whiten
        errors = np.stack([first, second, first + step, second - step], axis=1)
        # Woodbury's identity takes the pair's own errors out of the covariance.
        own = np.stack([self.errors[rows] * np.sqrt(self.weights[rows, None]) for rows in (one, other)], 1)
        along = own @ errors.mT
        restored = np.linalg.solve(np.eye(2) - own @ own.mT, along)
        distances = (np.square(errors).sum(axis=2) + (along * restored).sum(axis=1)).T
        costs = np.stack([self._cost(distances), distances * (self.scale / 2)])
        return np.asarray(costs[:, :2] - costs[:, [3, 2]])

    def candidates(self, threshold: float) -> tuple[Array, Array]:
        """The pairs that are worth judging exactly. A swap with evidence leaves both rows badly predicted."""
        distances = np.square(self.errors).sum(axis=1)
        rows = np.flatnonzero(distances >= self._suspicious)[: 2 * MOST_SUSPECTS]
        placed = self.ridge.targets[rows] @ self.whiten
        predicted = placed - self.errors[rows]
        crossed = np.square(placed).sum(axis=1)[:, None] - 2 * placed @ predicted.T
        crossed += np.square(predicted).sum(axis=1)
        gains = self._cost(distances[rows]) - self._cost(np.maximum(crossed, 0))
        evidence = np.triu(gains + gains.T, 1)
        one, other = np.nonzero(evidence > threshold / 4)
        best = np.argsort(-evidence[one, other], kind="stable")[:MOST_CANDIDATES]
        return rows[one[best]], rows[other[best]]

    def would_be_suspects(self, one: Array, other: Array) -> Array:
        """Whether `candidates` would consider these pairs, had they been swapped."""
        step = (self.ridge.targets[other] - self.ridge.targets[one]) @ self.whiten
        first, second = (
            np.square(e).sum(axis=1) for e in (self.errors[one] + step, self.errors[other] - step)
        )
        return np.asarray(np.minimum(first, second) >= self._suspicious)

    @property
    def _suspicious(self) -> float:
        if len(self.errors) <= MOST_SUSPECTS:
            return 0.0
        return float(np.partition(np.square(self.errors).sum(axis=1), -MOST_SUSPECTS)[-MOST_SUSPECTS])

    def _cost(self, distances: Array) -> Array:
        shape = (self.freedom + self.errors.shape[1]) / 2
        return np.asarray(shape * np.log1p(distances * (self.scale / self.freedom)))


def _best_t(distances: Array, k: int) -> tuple[float, float]:
    """The degrees of freedom and the scale under which squared distances in `k` dimensions are likeliest."""
    freedoms, scales = FREEDOMS[:, None], np.ones((len(FREEDOMS), 1))
    for _ in range(3):
        weights = 1 / (freedoms + distances * scales)
        typical = (weights @ distances)[:, None] / weights.sum(axis=1, keepdims=True)
        scales = k / np.maximum(typical, k / 2)
    likelihood = gammaln((freedoms + k) / 2) - gammaln(freedoms / 2) + k / 2 * np.log(scales / freedoms)
    likelihood -= (freedoms + k) / 2 * np.log1p(distances * scales / freedoms).mean(axis=1, keepdims=True)
    best = int(np.argmax(likelihood))
    return float(FREEDOMS[best]), float(scales[best, 0])

"""Slow, obvious versions of every quantity, on whole dense matrices, and the random studies that they
check.
"""

from dataclasses import dataclass, replace
from itertools import permutations

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.special import expit, logit, xlogy

import factorcheck as fc

LOSSES = [
    ("squared", None), ("kl", None), ("is", None), (1.5, None), (0.5, None), (3, None),
    ("bernoulli", None), ("poisson", "log"), ("poisson", "softplus"), ("nb", "log"), ("nb", None),
]  # fmt: skip
ALL_KNOWN = ("covariates", "size_factors", "scales")
KNOWN = [("covariates",), ("size_factors",), ("covariates", "scales"), ALL_KNOWN]
#: Each loss with each choice of known terms that it can take.
WITH_KNOWN = [
    (loss, link, known)
    for loss, link in LOSSES
    for known in KNOWN
    if loss not in ("is", 0.5, 3) and (loss != "bernoulli" or known == ("covariates",))
]


@dataclass
class Twin:
    """One view over all of a study's samples, with NaN rows for those that it lacks."""

    x: np.ndarray
    z: np.ndarray
    w: np.ndarray
    b: np.ndarray
    groups: np.ndarray
    loss: object
    link: object
    outliers: object = 0.0
    c: object = None
    coefficients: object = None
    sizes: object = None
    scales: object = None
    dispersion: object = None

    @property
    def inner(self):
        known = 0 if self.c is None else self.c @ self.coefficients.T
        return self.z @ self.w.T + known + self.b[self.groups]

    @property
    def multipliers(self):
        by_row = 1 if self.sizes is None else self.sizes[:, None]
        return by_row * (np.ones(self.x.shape) if self.scales is None else self.scales[self.groups])

    @property
    def fit(self):
        return self.multipliers * self.mean(self.inner)

    @property
    def has_depth(self):
        return self.sizes is not None or self.loss in ("kl", "poisson", "nb")

    def mean(self, eta):
        if self.loss == "bernoulli":
            return expit(eta)
        return {"log": np.exp, "softplus": lambda eta: np.logaddexp(0, eta), None: np.array}[self.link](eta)

    def predictor(self, mean):
        if self.loss == "bernoulli":
            return logit(mean)
        return {"log": np.log, "softplus": lambda mean: np.log(np.expm1(mean)), None: np.array}[self.link](
            mean
        )

    def divergence(self, fit):
        x, beta = self.x, self.loss
        if self.loss == "squared":
            return (x - fit) ** 2 / 2
        if self.loss in ("kl", "poisson"):
            return xlogy(x, x) - xlogy(x, fit) - x + fit
        if self.loss == "nb":
            size = 1 / self.dispersion
            return xlogy(x, x) - xlogy(x, fit) - (x + size) * np.log((x + size) / (fit + size))
        if self.loss == "is":
            return x / fit - np.log(x / fit) - 1
        if self.loss == "bernoulli":
            return -xlogy(x, fit) - xlogy(1 - x, 1 - fit)
        return (x**beta + (beta - 1) * fit**beta - np.where(x == 0, 0, beta * x * fit ** (beta - 1))) / (
            beta * (beta - 1)
        )

    def variance_function(self, fit):
        if self.loss == "bernoulli":
            return fit * (1 - fit)
        if self.loss == "nb":
            return fit + self.dispersion * fit**2
        return fit ** (2 - {"squared": 2, "kl": 1, "poisson": 1, "is": 0}.get(self.loss, self.loss))

    def feature_means(self, matrix):
        means = np.full(self.x.shape, np.nan)
        for group in np.unique(self.groups):
            for j in range(self.x.shape[1]):
                seen = (self.groups == group) & ~np.isnan(self.x[:, j])
                if seen.any():
                    means[seen, j] = matrix[seen, j].mean()
        return means

    def centred(self, matrix):
        return np.nan_to_num(matrix - self.feature_means(matrix))

    def terms(self):
        """Inside the link: the factors, then the covariates' columns."""
        z = self.z if self.c is None else np.column_stack([self.z, self.c])
        w = self.w if self.c is None else np.column_stack([self.w, self.coefficients])
        return [np.outer(*pair) for pair in zip(z.T, w.T, strict=True)]

    def components(self):
        return [self.centred(self.multipliers * term) for term in self.terms()[: self.z.shape[1]]]

    def residuals(self, after=False):
        return self.x - self.fit - after * self.outliers

    def shapley(self):
        data, components = self.centred(self.x), self.components()
        rank, components = len(components), [*components, self.centred(self.fit) - sum(components)]
        orders = list(permutations(range(len(components))))
        values = np.zeros(len(components))
        for order in orders:
            left = data
            for k in order:
                values[k] += energy(left) - energy(left - components[k])
                left = left - components[k]
        return values[:rank] / len(orders) / energy(data)

    def sequential(self, order):
        columns = np.column_stack([self.components()[k].ravel() for k in order])
        fit = columns.sum(axis=1)
        held = [
            energy(columns[:, :k] @ np.linalg.lstsq(columns[:, :k], fit, rcond=1e-9)[0])
            for k in range(1, len(order) + 1)
        ]
        return np.diff([0, *held]) / energy(self.centred(self.x))

    def baseline(self, groups):
        """Each sample's depth, and each feature's rate in the sample's group."""
        depth = np.nansum(self.x, axis=1) if self.sizes is None else self.sizes
        together = groups[:, None] == groups
        with np.errstate(all="ignore"):
            return depth[:, None], together @ np.nan_to_num(self.x) / ((together * depth) @ ~np.isnan(self.x))

    def losses(self):
        """D0, D1 and D."""
        with np.errstate(all="ignore"):
            fits = self.feature_means(self.x), np.multiply(*self.baseline(self.groups)), self.fit
            return [np.nansum(self.divergence(fit)) for fit in fits]

    def gains(self, beyond_depth):
        """Each term's part of the fall in loss, from the feature means or from the depth baseline."""
        depth, rates = self.baseline(self.groups) if beyond_depth else (1, self.feature_means(self.x))
        scales = 1 if self.scales is None else self.scales[self.groups]
        with np.errstate(all="ignore"):
            per = depth if self.sizes is None else 1
            fall = self.divergence(depth * rates) - self.divergence(self.fit)
            secant = np.nan_to_num(fall / (self.inner / per - self.predictor(rates / scales)))
            with_depth = replace(self, x=np.where(depth > 0, self.x, np.nan))
            gains = np.array([np.sum(secant * with_depth.centred(term / per)) for term in self.terms()])
            # A sample without counts has no scores per unit of depth; this is the limit.
            empty = (depth == 0) & ~np.isnan(self.x)
            return gains + [np.nansum(empty * fall / self.inner * term) for term in self.terms()]

    def shares(self):
        """Of each term: in the whole loss, and beyond depth."""
        null, left, _ = self.losses()
        can_leave_out = self.has_depth and (self.sizes is not None or self.link is None)
        beyond = self.gains(True) / left if can_leave_out else np.full(len(self.terms()), np.nan)
        return self.gains(self.sizes is not None) / null, beyond

    def headline(self):
        whole, beyond = self.shares()
        return np.where(np.isnan(beyond), whole, beyond)[: self.z.shape[1]]

    def deviances(self):
        null, _, own = self.losses()
        return 1 - own / null, self.shares()[0][: self.z.shape[1]]

    def factor_table(self):
        data, components = self.centred(self.x), self.components()
        squared = {
            "energy_fraction": [energy(component) / energy(data) for component in components],
            "share": self.shapley(),
            "sequential": self.sequential(range(len(components))),
            "r2_alone": [1 - energy(data - component) / energy(data) for component in components],
        }
        return self._unless_linked(squared) | {
            "deviance_share": self.deviances()[1],
            "share_beyond_depth": self.shares()[1][: len(components)],
            "headline_share": self.headline(),
        }

    def view_row(self, shared):
        seen, residual, components = ~np.isnan(self.x), self.residuals(), self.components()
        total, fit = energy(self.centred(self.x)), self.centred(self.fit)
        inside = sum((own for own, is_shared in zip(components, shared, strict=True) if is_shared), 0 * fit)
        outside = sum(components) - inside
        explained, shares = self.deviances()
        null, left, own = self.losses()
        left = left if self.has_depth else np.nan
        known = self.shares()[0][len(shares) :].sum() + (0 if self.sizes is None else 1 - left / null)
        squared = {
            "factor_cross": (energy(sum(components)) - sum(map(energy, components))) / total,
            "shared_fraction": energy(inside) / total,
            "specific_fraction": energy(outside) / total,
            "shared_specific_cross": 2 * np.sum(inside * outside) / total,
        }
        return self._unless_linked(squared) | {
            "n_samples": seen.any(axis=1).sum(),
            "n_features": seen.any(axis=0).sum(),
            "n_observed": seen.sum(),
            "total_ss": total,
            "fitted_energy": energy(fit),
            "residual_ss": energy(residual),
            "reconstruction_fraction": energy(fit) / total,
            "r2": 1 - energy(residual) / total,
            "fit_residual_cross": 2 * np.sum(fit * self.centred(residual)) / total,
            "offset": -energy(self.feature_means(residual)) / total,
            "shared_share": shares[shared].sum(),
            "specific_share": shares[~shared].sum(),
            "deviance_explained": explained,
            "deviance_offset": explained - shares.sum() - known,
            "known_share": known,
            "depth_explained": 1 - left / null,
            "explained_beyond_depth": 1 - own / left,
            "offset_beyond_depth": 1 - own / left - self.shares()[1].sum(),
        }

    def _unless_linked(self, columns):
        linked = self.link is not None or self.loss == "bernoulli"
        return {name: np.nan * np.array(values) for name, values in columns.items()} if linked else columns

    def margin(self, axis, after=False):
        residual = pd.DataFrame(self.residuals(after))
        with np.errstate(all="ignore"):
            divergence = pd.DataFrame(self.divergence(self.fit + after * self.outliers))
        columns = {
            "n_observed": residual.count(axis=axis),
            "residual_ss": (residual**2).sum(axis=axis),
            "mse": (residual**2).mean(axis=axis),
            "rmse": (residual**2).mean(axis=axis) ** 0.5,
            "mae": residual.abs().mean(axis=axis),
            "bias": residual.mean(axis=axis),
            "positive_fraction": (residual > 0).sum(axis=axis) / residual.count(axis=axis),
            "divergence": divergence.sum(axis=axis),
        }
        if axis == 0:
            total = (self.centred(self.x) ** 2).sum(axis=0)
            columns["r2"] = 1 - columns["residual_ss"] / np.where(total > 1e-20, total, np.nan)
        return columns


def energy(matrix):
    return np.nansum(np.square(matrix))


def cosines(left, right):
    values = np.full((left.shape[1], right.shape[1]), np.nan)
    for j, k in np.ndindex(values.shape):
        both = ~np.isnan(left[:, j] + right[:, k])
        if size := np.linalg.norm(left[both, j]) * np.linalg.norm(right[both, k]):
            values[j, k] = left[both, j] @ right[both, k] / size
    return values


def random_study(
    seed,
    loss="squared",
    link=None,
    *,
    missing=0.2,
    grouped=True,
    own_scores=False,
    signed=False,
    outliers=False,
    known=(),
):
    """A model, its data with rows and columns shuffled and some samples absent, and the twin of each view."""
    rng = np.random.default_rng(seed)
    n, rank = 26, 3
    samples = pd.Index([f"s{i}" for i in range(n)])
    groups = rng.integers(2, size=n) * grouped
    names = np.array(["early", "late"])
    more = {}
    common = rng.gamma(1, size=(n, rank))
    twins, frames, scores, loadings, intercepts, terms = {}, {}, {}, {}, {}, {}
    for view, p in (("a", 9), ("b", 6)):
        features = pd.Index([f"{view}{j}" for j in range(p)])
        z = rng.gamma(1, size=(n, rank)) if own_scores else common
        w = rng.gamma(1, 0.3, size=(p, rank)) - 0.3 * (signed or link is not None or loss == "bernoulli")
        twin = Twin(np.empty((n, p)), z, w, rng.uniform(0.05, 0.5, (1 + grouped, p)), groups, loss, link)
        if loss == "nb":
            twin.dispersion = more.setdefault("dispersion", {})[view] = rng.uniform(0.05, 1, p)
        if "covariates" in known:
            twin.c = more.setdefault("covariates", rng.random((n, 2)))
            twin.coefficients = more.setdefault("coefficients", {})[view] = rng.uniform(
                -0.3 * signed, 0.6, (p, 2)
            )
        if "size_factors" in known:
            twin.sizes = more.setdefault("size_factors", {})[view] = rng.lognormal(0, 0.5, n)
        if "scales" in known:
            twin.scales = rng.lognormal(0, 0.3, twin.b.shape)
            more.setdefault("scales", {})[view] = (
                pd.DataFrame(twin.scales, names, features) if grouped else twin.scales[0]
            )
        fit = twin.fit
        x = rng.binomial(1, fit) if loss == "bernoulli" else rng.poisson(np.abs(fit)) + 0.3 * (loss == "is")
        x = np.where(rng.random(x.shape) < missing, np.nan, x)
        absent = np.arange(n) < 3 * (view == "b")
        x[absent] = np.nan
        twin.x, twins[view] = x, twin
        frames[view] = pd.DataFrame(x, samples, features)[~absent].sample(frac=1, random_state=seed + p)
        frames[view] = frames[view].sample(frac=1, axis=1, random_state=seed)
        scores[view], loadings[view] = pd.DataFrame(z, samples), pd.DataFrame(w, features)
        intercepts[view] = pd.DataFrame(twin.b, names, features) if grouped else twin.b[0]
        if outliers:
            twin.outliers = np.where((rng.random(x.shape) < 0.2) & (x > fit), (x - fit) / 2, 0)
            terms[view] = (
                sparse.csr_array(twin.outliers)
                if view == "a"
                else pd.DataFrame(twin.outliers, samples, features)
            )
    model = fc.Model(
        scores if own_scores else scores["a"], loadings, intercepts=intercepts, loss=loss,
        groups=names[groups] if grouped else None, outliers=terms,
        link=link or ("identity" if loss == "nb" else None), **more,
    )  # fmt: skip
    return model, frames, twins


def stored(frames, storage):
    """The same data, dense or as sparse frames."""
    return (
        frames
        if storage == "dense"
        else {view: x.astype(pd.SparseDtype(float, 0)) for view, x in frames.items()}
    )


def assert_columns(table, expected, **tolerance):
    for name, values in expected.items():
        actual = np.asarray(table[name], float)
        np.testing.assert_allclose(actual, values, err_msg=name, **{"rtol": 1e-8, "atol": 1e-10} | tolerance)

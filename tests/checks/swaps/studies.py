"""Simulated studies with shared factors, for the tests and the benchmark of the swap check."""

import numpy as np
import pandas as pd

import factorcheck as fc
from factorcheck.checks.swaps import find_swaps

FAMILIES = ("gaussian", "unequal", "heavy", "skewed", "counts", "raw counts", "gaps", "absent", "groups")


def simulate(family, n, widths, rng, rank=5, noise=1.0):
    """Views by name, and the samples' groups or None."""
    ids = pd.Index([f"s{i}" for i in range(n)])
    positive = family in ("skewed", "counts")
    draw = (lambda *shape: rng.gamma(1.0, size=shape)) if positive else lambda *shape: rng.normal(size=shape)
    shared, groups = draw(n, rank), rng.integers(3, size=n)
    views = {}
    for number, p in enumerate(widths):
        x = np.hstack([shared, draw(n, 1)]) @ draw(rank + 1, p)
        errors = noise * (rng.standard_t(3, (n, p)) if family == "heavy" else rng.normal(size=(n, p)))
        if family == "counts":
            x = rng.poisson(x * rng.lognormal(0.5, 1, p)).astype(float)
        elif family == "raw counts":
            mean = np.exp(0.4 * x + rng.normal(2, 1.5, p) + rng.normal(0, 0.5, (n, 1)))
            x = rng.poisson(mean * rng.gamma(5, 1 / 5, (n, p))).astype(float)
        elif family == "skewed":
            x = np.maximum(x + errors, 0)
        else:
            x = x + errors * (rng.lognormal(0, 0.8, p) if family == "unequal" else 1) + rng.normal(0, 3, p)
        if family == "groups":
            x += rng.normal(0, 2, (3, p))[groups]
        if family == "gaps":
            x[rng.random((n, p)) < 0.2] = np.nan
        frame = pd.DataFrame(x, index=ids)
        views[f"v{number}"] = frame[rng.random(n) > 0.15] if family == "absent" and number else frame
    return views, pd.Series(groups, index=ids) if family == "groups" else None


def svd_model(views, rank, groups=None):
    """A joint PCA with gaps filled by the means."""
    ids = next(iter(views.values())).index
    means = {name: x.mean() if groups is None else x.groupby(groups).mean() for name, x in views.items()}
    centred = {
        name: (x - (means[name] if groups is None else x.groupby(groups).transform("mean")))
        .reindex(ids)
        .fillna(0.0)
        for name, x in views.items()
    }
    joint = np.hstack([x / np.linalg.norm(x) for x in centred.values()])
    basis = np.linalg.qr(joint @ np.random.default_rng(0).normal(size=(joint.shape[1], rank + 10)))[0]
    for _ in range(2):
        basis = np.linalg.qr(joint @ (joint.T @ basis))[0]
    scores = pd.DataFrame(basis @ np.linalg.svd(basis.T @ joint, full_matrices=False)[0][:, :rank], index=ids)
    loadings = {name: x.T @ scores for name, x in centred.items()}
    return fc.Model(scores, loadings, intercepts=means, groups=groups)


def swapped(views, view, pair):
    """A copy in which two samples have changed places in one view."""
    one, other = pair
    return views | {view: views[view].rename(index={one: other, other: one}).loc[views[view].index]}


def random_pair(views, rng):
    """Two samples that every view has."""
    common = pd.concat([x.iloc[:, :0] for x in views.values()], axis=1, join="inner").index
    return tuple(common[rng.choice(len(common), 2, replace=False)])


def swaps_in(model, views, **options):
    """The findings and outcomes of the swap check."""
    return find_swaps(fc.inspect_residuals(model, views), **options)

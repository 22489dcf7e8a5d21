"""Small studies and shorthand for the tests of findings."""

from functools import cache

import numpy as np
import pandas as pd

import factorcheck as fc


def warnings_of(result):
    return [finding for finding in result.findings if finding.level == "warning"]


def warned(result):
    return [(finding.kind, *finding.views) for finding in warnings_of(result)]


def the(result, kind):
    (finding,) = (finding for finding in result.findings if finding.kind == kind)
    return finding


def outcome(result, kind, view=""):
    return result.checks.set_index(["kind", "view"]).loc[kind, view]


def centred(n=120, widths=(80, 50), rank=3, seed=0):
    """Scores, loadings and data by view, without intercepts or ids."""
    rng = np.random.default_rng(seed)
    scores = rng.standard_normal((n, rank))
    loadings = {name: rng.normal(0, 0.7, (width, rank)) for name, width in zip("abc", widths, strict=False)}
    data = {name: scores @ own.T + rng.standard_normal((n, len(own))) for name, own in loadings.items()}
    return scores, loadings, data


def svd(data, rank, losses=None):
    """A fitter for `simulate`: the SVD of the centred views side by side."""
    frames = {view: data.to_frame(view) for view in data.views}
    joined = pd.concat(frames, axis=1)
    left, singular, right = np.linalg.svd(joined - joined.mean(), full_matrices=False)
    loadings = pd.DataFrame(right[:rank].T, index=joined.columns)
    return fc.Model(
        pd.DataFrame(left[:, :rank] * singular[:rank], index=joined.index),
        {view: loadings.loc[view] for view in frames},
        intercepts={view: frame.mean() for view, frame in frames.items()},
    )


def new_samples(n_novel, n_known=300, depth=1, seed=0):
    """A model of counts with three programmes, and new samples of which the first have a fourth."""
    rng = np.random.default_rng(seed)
    loadings = rng.gamma(0.5, 1, (200, 4))
    scores = rng.gamma(1, 1, (n_novel + n_known, 4)) * rng.lognormal(0, 0.7, (n_novel + n_known, 1))
    scores[:, 3] = scores[:, :3].sum(axis=1) / 2 * (np.arange(len(scores)) < n_novel)
    model = fc.Model(None, loadings[:, :3] + 0.02, loss="kl")
    return model, rng.poisson(depth * scores @ (loadings + 0.02).T)


def with_faint_link():
    """A model and data whose first factor holds under 1% of the wide view "b", which still shows it."""
    scores, loadings, _ = centred(300, widths=(60, 600))
    loadings["b"][:, 0] *= 0.16
    rng = np.random.default_rng(1)
    data = {name: scores @ own.T + rng.standard_normal((300, len(own))) for name, own in loadings.items()}
    return fc.Model(scores, loadings), data


@cache
def lopsided():
    """The check of overlapping factors that are no projection, in views of very unequal size."""
    model = fc.Model([[2, 1], [1, 1], [-1, 0], [-2, -2]], {"a": [[1, 1], [1, 0]], "b": [[0.1, 0], [0, 0.1]]})
    data = {"a": [[3, 2], [2, 0], [-1, 0], [-4, -2]], "b": [[0.3, 0.1], [0.1, 0.2], [-0.2, 0], [-0.2, -0.3]]}
    return fc.check(model, {view: np.array(own) for view, own in data.items()})

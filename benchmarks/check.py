"""A whole `check` against the time that scikit-learn takes to fit the NMF being checked.

python benchmarks/check.py [--full]
"""

import sys
import warnings

import numpy as np
from scipy import sparse
from sklearn.decomposition import NMF
from timing import best_time, report

import factorcheck as fc

RANK = 10


def counts(n_samples, n_features, density):
    """Poisson counts of rank `RANK`; sparse if a `density` is given."""
    rng = np.random.default_rng(0)
    scores, loadings = rng.gamma(0.7, 1, (n_samples, RANK)), rng.gamma(0.5, 1, (n_features, RANK))
    loadings *= (density or 5) / (scores.mean(axis=0) @ loadings.mean(axis=0))
    blocks = (rng.poisson(part @ loadings.T).astype(float) for part in np.array_split(scores, 50))
    return sparse.vstack([sparse.csr_array(block) for block in blocks]) if density else np.vstack([*blocks])


def compare(n_samples, n_features, density=None, loss="squared"):
    data = counts(n_samples, n_features, density)
    settings = {"solver": "mu", "beta_loss": "kullback-leibler"} if loss == "kl" else {}
    nmf = NMF(RANK, random_state=0, **settings)
    with warnings.catch_warnings(action="ignore"):
        peer, scores = best_time(lambda: nmf.fit_transform(data), repeats=1, warm_up=False)
    model = fc.Model(scores, nmf.components_.T, loss=loss, nonnegative=True)
    ours, _ = best_time(lambda: fc.check(model, data), repeats=2)
    case = f"check, {n_samples:,} x {n_features:,} {'sparse' if density else 'dense'}, {loss}"
    report(case, ours, peer, f"scikit-learn took {nmf.n_iter_} iterations")


if __name__ == "__main__":
    compare(1000, 10_000)
    compare(5000, 4000)
    compare(20_000, 5000, density=0.05)
    if "--full" in sys.argv:
        compare(1000, 10_000, loss="kl")
        compare(20_000, 5000, density=0.05, loss="kl")
        compare(100_000, 10_000, density=0.03)

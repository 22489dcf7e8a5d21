"""`fit_nmf` against scikit-learn and RcppML: whole default calls on the same float32 input.

python benchmarks/nmf.py [--full] [--data FOLDER]
"""

import numpy as np
from scipy import sparse


def planted(shape, rank, seed):
    random = np.random.default_rng(seed)
    scores, loadings = (random.gamma(0.5, 1, (size, rank)).astype("f") for size in shape)
    return random, scores, loadings


def dense_input(shape=(1000, 10_000), rank=20, seed=0):
    """Planted factors and normal noise of half the signal's spread, cut off at 0."""
    random, scores, loadings = planted(shape, rank, seed)
    signal = scores @ loadings.T
    return np.maximum(signal + 0.5 * signal.std() * random.standard_normal(shape, "f"), 0)


def counts(shape, mean, rank=20, seed=0):
    """Poisson counts from planted factors, with uneven depth and expression, as in single cells."""
    random, scores, loadings = planted(shape, rank, seed)
    scores *= random.lognormal(0, 0.4, (shape[0], 1))
    loadings *= random.lognormal(0, 1, (shape[1], 1))
    scores *= mean / (scores.mean(axis=0) @ loadings.mean(axis=0))
    pieces = [
        sparse.csr_array(random.poisson(part @ loadings.T).astype("f")) for part in np.array_split(scores, 20)
    ]
    return sparse.vstack(pieces, format="csr")

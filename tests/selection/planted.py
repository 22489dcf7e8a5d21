"""Studies of a known rank, for the tests and the benchmark of rank choice and stability."""

import numpy as np
import pandas as pd

#: How each kind of data is fitted.
FITTERS = {
    "signed": {"method": "factors"},
    "positive": {"method": "nmf"},
    "counts": {"method": "nmf", "loss": "kl"},
    "overdispersed": {"method": "nmf"},
}


def planted(kind, n, widths, rank, seed=0, noise=1.0):
    """Views that share `rank` factors; pure noise about the feature means for a rank of 0."""
    rng = np.random.default_rng(seed)
    draw = rng.standard_normal if kind == "signed" else lambda shape: rng.gamma(0.7, 1.5, shape)
    scores, views = draw((n, rank)), {}
    for number, p in enumerate(widths):
        loadings = draw((rank, p)) * (rng.random((rank, p)) < 0.5)
        mean = scores @ loadings if rank else np.tile(rng.uniform(2, 8, p), (n, 1))
        errors = noise * rng.normal(size=(n, p))
        if kind == "counts":
            x = rng.poisson(mean / noise**2)
        elif kind == "overdispersed":
            x = rng.poisson(mean * rng.gamma(3 / noise, noise / 3, mean.shape))
        else:
            x = (
                mean + errors * rng.uniform(0.5, 1.5, p)
                if kind == "signed"
                else np.maximum(mean + errors / 2, 0)
            )
        views[f"v{number}"] = pd.DataFrame(x, index=[f"s{i}" for i in range(n)]).add_prefix("f")
    return views

"""`decompose` and `inspect_residuals` against the plain NumPy that other tools use."""

import tracemalloc

import numpy as np
import pandas as pd
from scipy import sparse
from timing import best_time, report

import factorcheck as fc


def one_reconstruction_per_factor(x, z, w, missing):
    """The total R² and each factor's own, as MOFA computes them."""

    def r2(fit):
        residual = x - fit
        residual[missing] = 0
        return 1 - np.square(residual).sum() / total

    total = np.nansum(np.square(x))
    return [r2(z @ w.T), *(r2(np.outer(z[:, k], w[:, k])) for k in range(z.shape[1]))]


def whole_residual_matrix(x, z, w):
    """The sums behind the three tables, for complete data."""
    residual = x - z @ w.T
    terms = np.square(residual), np.abs(residual), residual, residual > 0
    return [term.sum(axis=axis) for term in terms for axis in (0, 1)], x.var(axis=0)


def extra_memory(call):
    tracemalloc.start()
    call()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def dense_cases(n, p, rank, rng):
    z, w = rng.standard_normal((n, rank)), rng.standard_normal((p, rank))
    x = z @ w.T + 5 * rng.standard_normal((n, p))
    model, size = fc.Model(z, w), f"{n:,} x {p:,}, rank {rank}"
    gappy = np.where(rng.random(x.shape) < 0.2, np.nan, x)
    for name, data in (("complete", x), ("20% missing", gappy)):
        missing = np.isnan(data)
        peer, _ = best_time(
            lambda d=data, m=missing: one_reconstruction_per_factor(d, z, w, m), 1, warm_up=False
        )
        report(f"decompose, {size}, {name}", best_time(lambda d=data: fc.decompose(model, d))[0], peer)
    peer, _ = best_time(lambda: whole_residual_matrix(x, z, w), 2, warm_up=False)
    for name, data in (
        ("array", x),
        ("DataFrame by columns", pd.DataFrame(np.asfortranarray(x), copy=False)),
    ):
        ours, _ = best_time(lambda d=data: fc.inspect_residuals(model, d))
        memory = extra_memory(lambda d=data: fc.inspect_residuals(model, d)) / x.nbytes
        report(f"inspect_residuals, {size}, {name}", ours, peer, f"extra memory {memory:.1%} of the input")


def sparse_cases(rng):
    for n, p, per_row, rank in (
        (20_000, 20_000, 200, 20),
        (200_000, 20_000, 200, 20),
        (20_000, 200_000, 200, 20),
    ):
        columns = np.arange(per_row) * (p // per_row) + rng.integers(p // per_row, size=(n, per_row))
        counts = 1 + rng.poisson(1, n * per_row).astype(np.float32)
        x = sparse.csr_array((counts, columns.ravel(), np.arange(n + 1) * per_row), shape=(n, p))
        model = fc.Model(rng.gamma(1, size=(n, rank)), rng.gamma(1, 1e-3, size=(p, rank)), loss="kl")
        for call in (fc.decompose, fc.inspect_residuals):
            seconds, _ = best_time(lambda c=call, m=model, d=x: c(m, d), 2)
            print(
                f"{call.__name__}, sparse KL, {n:,} x {p:,}: {seconds:.2f} s, {seconds / x.nnz * 1e9:.0f} "
                "ns a stored entry"
            )


if __name__ == "__main__":
    generator = np.random.default_rng(0)
    dense_cases(3000, 10_000, 25, generator)
    dense_cases(20_000, 700, 10, generator)
    sparse_cases(generator)

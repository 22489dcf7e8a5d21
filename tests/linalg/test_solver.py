"""The Newton solver's repairs of a Hessian."""

import numpy as np

from factorcheck.linalg.solver import _make_convex


def test_a_convex_hessian_leaves_a_factor_without_curvature_flat():
    """Any rounding in its row would be divided by the rounding on its diagonal, and give a huge score."""
    halves = np.random.default_rng(0).normal(size=(50, 6, 6))
    hessians = halves + halves.transpose(0, 2, 1)
    hessians[:, 2], hessians[:, :, 2] = 0, 0
    _make_convex(hessians, np.zeros((50, 6), bool))
    assert not hessians[:, 2].any()
    assert np.linalg.eigvalsh(hessians).min() > -1e-9

"""The variance and residual tables: their speed beside its limit, and what `excess` finds in real cells."""

import argparse

import numpy as np
import real
from scipy.stats import spearmanr
from sklearn.metrics import roc_auc_score
from timing import best_time

import factorcheck as fc

FITS = {"KL NMF": (fc.fit_nmf, "kl"), "negative binomial": (fc.fit_factors, "negative_binomial")}
#: The part of the cells that is kept out of the reference.
NEW = 0.3


def limit(rng):
    """`decompose` cannot beat the product `X W` and one read of `X`."""
    z, w = rng.standard_normal((3500, 25)), rng.standard_normal((9000, 25))
    x = z @ w.T + 5 * rng.standard_normal((3500, 9000))
    model = fc.Model(z, w)
    ours = best_time(lambda: fc.decompose(model, x), 15)[0]
    product, read = best_time(lambda: x @ w, 15)[0], best_time(x.sum, 15)[0]
    print(
        f"decompose, 3,500 x 9,000, 25 factors: {ours * 1e3:.0f} ms; the product {product * 1e3:.0f} ms and "
        f"a read {read * 1e3:.0f} ms: {ours / (product + read):.2f} times the limit"
    )


def passes(rng):
    """The tables of `pbmc_facs`, and `excess` against depth in its counts and in exact draws."""
    cells = real.cells("pbmc_facs")
    for name, (fit, loss) in FITS.items():
        model = fit(cells, 10, loss=loss)
        for call in (fc.decompose, fc.inspect_residuals):
            print(f"{call.__name__}, {name}: {best_time(lambda c=call, m=model: c(m, cells), 1)[0]:.2f} s")
        predictor = model.predictor(model.views[0])
        drawn = cells.copy()
        drawn.X = predictor.family.draw(predictor.mean(), rng)
        for kind, data in (("counts", cells), ("exact draws", drawn)):
            excess = fc.inspect_residuals(model, data).samples["excess"]
            correlation = spearmanr(excess, np.asarray(data.X.sum(axis=1)).ravel())[0]
            print(f"excess against depth, {name}, {kind}: rank correlation {correlation:.2f}")


def novel(rng):
    """Each population is left out of a reference, and ranked among new cells of all populations."""
    cells = real.cells("pbmc_facs")
    kinds, is_new = cells.obs["subpop"].to_numpy(str), rng.random(len(cells)) < NEW
    for name, (fit, loss) in FITS.items():
        for kind in np.unique(kinds):
            model = fit(cells[~is_new & (kinds != kind)].copy(), 10, loss=loss)
            excess = fc.check_new(model, cells[is_new].copy()).residuals.samples["excess"]
            area = roc_auc_score(kinds[is_new] == kind, excess.fillna(np.finfo(float).max))
            print(f"{kind} left out, {name}: AUC {area:.3f}", flush=True)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (limit, passes, novel)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=parts)
    only = parser.parse_args().only
    for part in [parts[only]] if only else parts.values():
        part(np.random.default_rng(0))

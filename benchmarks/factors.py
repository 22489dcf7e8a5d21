"""`fit_factors` beside mofapy2, both on their defaults: time, recovery of planted factors, held-out error.

python benchmarks/factors.py [--full] [--real FOLDER] [--cache FOLDER]
"""

import argparse
import contextlib
import io
import pickle
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
from timing import best_time, report

import factorcheck as fc

ROOT = Path(__file__).resolve().parents[1]
sys.path.insert(0, str(ROOT))
from tests.fit.factors.planted import match, plant, signal_error  # noqa: E402

SMALL, MEDIUM, LARGE = (200, (2000, 1000, 300)), (500, (3000, 1500, 500)), (1000, (5000, 2000, 500))
QUICK = {
    "200 x 3,300": lambda: plant(*SMALL, 8),
    "200 x 3,300, 10% missing": lambda: plant(*SMALL, 8, missing=0.1, seed=1),
    "200 x 3,300, weak factors": lambda: plant(*SMALL, 7, density=0.1, noise=2, seed=2),
    "200 x 3,300, dense loadings": lambda: plant(*SMALL, 6, density=1, noise=2, seed=3),
}
FULL = {
    "500 x 5,000": lambda: plant(*MEDIUM, 10, density=0.5, seed=4),
    "1,000 x 7,500": lambda: plant(*LARGE, 8, seed=5),
    "1,000 x 7,500, 10% missing": lambda: plant(*LARGE, 8, missing=0.1, seed=6),
}
REAL = {
    "nutrimouse": ("gene", "lipid"),
    "breast_tcga": ("mrna", "mirna", "protein"),
    "cll": ("drugs", "mutations"),
    "gbm": ("copy_number", "methylation", "mrna"),
    "infant_gut": ("genera", "metabolites"),
    "citeseq": ("rna", "adt"),
}
#: These hold counts or intensities, and are fitted as logs of their most variable features.
LOGGED, MOST_FEATURES = ("infant_gut", "citeseq"), 1000


def run_mofapy2(views):
    """Seconds, scores and fitted values."""
    from mofapy2.run.entry_point import entry_point

    copies = [[np.array(x)] for x in views.values()]
    start = time.perf_counter()
    with contextlib.redirect_stdout(io.StringIO()):
        mofa = entry_point()
        mofa.set_data_options()
        mofa.set_data_matrix(copies, likelihoods=["gaussian"] * len(views))
        mofa.set_model_options()
        mofa.set_train_options(seed=1)
        mofa.build()
        mofa.run()
    seconds = time.perf_counter() - start
    found = mofa.model.getExpectations()
    return seconds, found["Z"]["E"], [loadings["E"] for loadings in found["W"]]


def peer(case, views, cache):
    path = cache and cache / f"{case}.pickle"
    if path and path.exists():
        seconds, scores, loadings = pickle.loads(path.read_bytes())
    else:
        seconds, scores, loadings = run_mofapy2(views)
        if path:
            cache.mkdir(parents=True, exist_ok=True)
            path.write_bytes(pickle.dumps((seconds, scores, loadings)))
    pairs = zip(views.items(), loadings, strict=True)
    return seconds, scores, {view: scores @ w.T + np.nanmean(x, axis=0) for (view, x), w in pairs}


def planted_case(case, planted, cache):
    seconds, scores, fitted = peer(case, planted.views, cache)
    ours, model = best_time(lambda: fc.fit_factors(planted.views))
    error = signal_error(planted.signal, {view: model.fitted(view) for view in model.views})
    remark = (
        f"error {error / signal_error(planted.signal, fitted):.3f} of the peer's; "
        f"match {match(planted.scores, model.scores):.3f}, peer {match(planted.scores, scores):.3f}"
    )
    report(case, ours, seconds, remark)


def hidden_tenth(folder, names):
    """The views on one list of samples, whole and with a tenth of the entries hidden."""
    frames = {view: pd.read_csv(folder / f"{view}.csv.gz", index_col=0) for view in names}
    if folder.name in LOGGED:
        logs = {view: np.log1p(frame) for view, frame in frames.items()}
        frames = {view: x[x.var()[x.var() > 0].nlargest(MOST_FEATURES).index] for view, x in logs.items()}
    samples = frames[names[0]].index
    whole = {view: frame.reindex(samples).to_numpy(float) for view, frame in frames.items()}
    rng = np.random.default_rng(0)
    return whole, {view: np.where(rng.random(x.shape) < 0.1, np.nan, x) for view, x in whole.items()}


def held_out_error(whole, seen, fitted):
    """By view, the root mean squared error of the hidden entries."""
    return np.array(
        [
            np.sqrt(np.nanmean(np.square(x - np.asarray(fitted[v]))[np.isnan(seen[v])]))
            for v, x in whole.items()
        ]
    )


def real_case(folder, names, cache):
    whole, seen = hidden_tenth(folder, names)
    seconds, _, fitted = peer(folder.name, seen, cache)
    ours, model = best_time(lambda: fc.fit_factors(seen))
    errors = held_out_error(whole, seen, {view: model.fitted(view) for view in names})
    ratios = ", ".join(f"{ratio:.3f}" for ratio in errors / held_out_error(whole, seen, fitted))
    report(f"{folder.name}, 10% held out", ours, seconds, f"held-out error by view {ratios} of the peer's")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--full", action="store_true", help="add the large sizes, which take mofapy2 minutes")
    parser.add_argument("--real", type=Path, default=ROOT.parent / "shared" / "data" / "real")
    parser.add_argument("--cache", type=Path, help="keep mofapy2's results here, and reuse them")
    arguments = parser.parse_args()
    for case, make in (QUICK | FULL if arguments.full else QUICK).items():
        planted_case(case, make(), arguments.cache)
    for name, views in REAL.items():
        if (arguments.real / name).is_dir():
            real_case(arguments.real / name, views, arguments.cache)


if __name__ == "__main__":
    main()

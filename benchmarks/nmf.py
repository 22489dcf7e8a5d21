"""`fit_nmf` against scikit-learn and RcppML: whole default calls on the same float32 input.

    python benchmarks/nmf.py [--full] [--real FOLDER] [--only PATTERN]

"loss" is factorcheck's against the peer's, so a negative figure is a closer fit. FOLDER holds the real sets.
"""

import argparse
import re
import shutil
import subprocess
import warnings
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
import real
from scipy import sparse
from sklearn.decomposition import NMF
from sklearn.exceptions import ConvergenceWarning
from timing import best_time, report

import factorcheck as fc

REAL_SETS = {
    "breast_tcga/mrna": (10, "squared"),
    "cll/drugs": (10, "squared"),
    "gbm/methylation": (10, "squared"),
    "infant_gut/genera": (8, "kl"),
    "nutrimouse/lipid": (4, "squared"),
    "citeseq/rna": (10, "kl"),
}
#: Reads the transpose as a sparse or dense matrix, and writes the time, the scores and the loadings.
RCPPML = """
suppressMessages(library(Matrix)); given <- commandArgs(TRUE); setwd(given[1]); size <- as.integer(given[-1])
read <- function(name, type) readBin(name, type, file.size(name), size = 4)
x <- if (file.exists("p")) {
  sparseMatrix(read("i", "integer"), p = read("p", "integer"), x = read("x", "double"),
               dims = size[2:1], index1 = FALSE)
} else matrix(read("x", "double"), size[2])
seconds <- system.time(fit <- RcppML::nmf(x, size[3], seed = 1, verbose = FALSE))[["elapsed"]]
writeBin(c(seconds, fit$h * fit$d, t(fit$w)), "fit")
"""


def planted(shape, rank, seed):
    random = np.random.default_rng(seed)
    scores, loadings = (random.gamma(0.5, 1, (size, rank)).astype("f") for size in shape)
    return random, scores, loadings


def dense_input(shape=(1000, 10_000), rank=20, seed=0):
    """Planted factors and normal noise of half the signal's spread, cut off at 0."""
    random, scores, loadings = planted(shape, rank, seed)
    signal = scores @ loadings.T
    return np.maximum(signal + 0.5 * signal.std() * random.standard_normal(shape, "f"), 0)


def uniform_input(shape=(1000, 10_000), rank=20, seed=0):
    """Factors with no zeros to anchor them, on which every solver converges slowly."""
    random = np.random.default_rng(seed)
    signal = random.random((shape[0], rank), "f") @ random.random((rank, shape[1]), "f")
    return np.abs(signal + 0.3 * random.standard_normal(shape, "f"))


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


def real_input(path):
    """The complete rows and columns, shifted to be non-negative; sparse if mostly zero and large."""
    x = pd.read_csv(path, index_col=0).dropna(how="all").dropna(axis=1).to_numpy("f")
    x = np.ascontiguousarray(x - min(x.min(), 0))
    return sparse.csr_array(x) if x.size > 1e6 and (x > 0).mean() < 0.2 else x


def real_cells():
    return sparse.csr_array(real.log_normalised(real.cells("pbmc_facs").X))


def loss_of(x, scores, loadings, loss):
    # The offset keeps a peer's exact zeros from making its KL loss infinite.
    model = fc.Model(scores, np.asarray(loadings) + 1e-12, loss=loss)
    return fc.inspect_residuals(model, x).views["divergence"].item()


def scikit_learn(x, rank, loss):
    keywords = {} if loss == "squared" else {"solver": "mu", "beta_loss": "kullback-leibler"}
    peer, is_quick = NMF(rank, random_state=0, **keywords), x.size < 1e5 or not sparse.issparse(x)
    seconds, scores = best_time(lambda: peer.fit_transform(x), repeats=2 if is_quick else 1, warm_up=False)
    return seconds, scores, peer.components_.T


def rcppml(x, rank, loss):
    with TemporaryDirectory() as folder:
        arrays = (
            {"x": x.data, "i": x.indices.astype("i"), "p": x.indptr.astype("i")}
            if sparse.issparse(x)
            else {"x": x}
        )
        for name, values in arrays.items():
            values.tofile(Path(folder, name))
        Path(folder, "fit.R").write_text(RCPPML)
        subprocess.run(["Rscript", Path(folder, "fit.R"), folder, *map(str, (*x.shape, rank))], check=True)
        written = np.fromfile(Path(folder, "fit"))
    return written[0], *np.split(written[1:].reshape(-1, rank), [x.shape[0]])


def against(peer, x, rank, loss, case):
    ours, model = best_time(lambda: fc.fit_nmf(x, rank, loss=loss), repeats=2)
    theirs, *factors = peer(x, rank, loss)
    gap = loss_of(x, model.scores, model.loadings["data"], loss) / loss_of(x, *factors, loss) - 1
    report(case, ours, theirs, f"loss {gap:+.3%}, {len(model.fit.trace)} iterations")


def with_gaps(x, rank, loss, case):
    gappy = np.where(np.random.default_rng(0).random(x.shape) < 0.1, np.float32("nan"), x)
    complete, missing = (
        best_time(lambda y=y: fc.fit_nmf(y, rank, loss=loss), repeats=2)[0] for y in (x, gappy)
    )
    print(f"{case:<58} {missing:.3f} s against {complete:.3f} s complete: {missing / complete:.1f}x as long")


def cases(full, folder):
    """Each case's name, input, rank, loss and comparison."""
    dense, logs, raw = "dense 1,000 x 10,000", "sparse 20,000 x 5,000", "counts 8,000 x 5,000"
    makers = {
        dense: (dense_input, "squared"),
        logs: (lambda rank: counts((20_000, 5000), 0.18, rank).log1p(), "squared"),
        raw: (lambda rank: counts((8000, 5000), 0.06, rank), "kl"),
    }
    peers = {"scikit-learn": partial(against, scikit_learn)}
    if full and shutil.which("Rscript"):
        peers["RcppML"] = partial(against, rcppml)
    for name, (make, loss) in makers.items():
        for rank in (20, 5, 50) if name == dense else (20,):
            for peer, compare in peers.items():
                if peer != "RcppML" or loss == "squared":  # RcppML 0.3.7 has no other loss.
                    yield (
                        f"{name}, {loss}, rank {rank}, {peer}",
                        partial(make, rank=rank),
                        rank,
                        loss,
                        compare,
                    )
    for peer, compare in peers.items() if full and folder.is_dir() else ():
        yield f"pbmc_facs as logs, squared, rank 10, {peer}", real_cells, 10, "squared", compare
    plain = peers["scikit-learn"]
    yield f"{dense}, uniform factors, rank 20", uniform_input, 20, "squared", plain
    yield f"{dense}, rank 20, 10% missing", dense_input, 20, "squared", with_gaps
    yield (
        "counts 1,000 x 1,000, kl, rank 20, 10% missing",
        lambda: counts((1000, 1000), 2).toarray(),
        20,
        "kl",
        with_gaps,
    )
    for loss in ("squared", "kl"):
        yield f"small 40 x 120, {loss}, rank 5", partial(dense_input, (40, 120), 5), 5, loss, plain
    for name, (rank, loss) in REAL_SETS.items() if folder.is_dir() else ():
        if full or name != "citeseq/rna":
            yield (
                f"{name}, {loss}, rank {rank}",
                partial(real_input, folder / f"{name}.csv.gz"),
                rank,
                loss,
                plain,
            )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--full", action="store_true", help="add RcppML, and real cells")
    parser.add_argument("--real", type=Path, default=Path(__file__).resolve().parents[2] / "shared/data/real")
    parser.add_argument("--only", default="", help="a regular expression for the cases to run")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", ConvergenceWarning)
    for case, make, rank, loss, compare in cases(arguments.full, arguments.real):
        if re.search(arguments.only, case):
            compare(make(), rank, loss, case)

"""The real data sets, the yardstick of speed and the cell-type accuracy, which the benchmarks share.

Set FACTORCHECK_DATA to the folder that holds `real/`, if that is not `../shared/data`.
"""

import os
import warnings
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import sparse
from timing import best_time

ROOT = Path(__file__).resolve().parents[1]
REAL = Path(os.environ.get("FACTORCHECK_DATA", ROOT.parent / "shared" / "data")) / "real"
#: The speed benchmark keeps the genes of `pbmc_facs` that are seen in this many cells.
FEWEST_CELLS = 20


def cells(name):
    """The raw counts of `pbmc_facs`, `kang` or `olfactory_bulb`, as an AnnData with its annotations."""
    import anndata

    counts = anndata.read_h5ad(REAL / name / "counts.h5ad")
    if name == "pbmc_facs":
        counts = counts[:, np.asarray((counts.X > 0).sum(axis=0)).ravel() >= FEWEST_CELLS].copy()
    return counts


def tables(name, *views):
    """Some views of a set that is kept as CSV files."""
    return {view: pd.read_csv(REAL / name / f"{view}.csv.gz", index_col=0) for view in views}


def samples(name):
    """The annotations of a set that is kept as CSV files."""
    return pd.read_csv(REAL / name / "samples.csv", index_col=0)


def log_normalised(counts):
    """`log1p` of counts per 10,000, as a float32 CSR matrix."""
    counts = sparse.csr_matrix(counts, dtype=float)
    totals = np.asarray(counts.sum(axis=1)).ravel()
    return (sparse.diags(1e4 / np.maximum(totals, 1)) @ counts).log1p().astype(np.float32).tocsr()


@cache
def yardstick():
    """The seconds that scikit-learn's default rank-10 NMF takes on the log-normalised `pbmc_facs`."""
    from sklearn.decomposition import NMF
    from sklearn.exceptions import ConvergenceWarning

    logs = log_normalised(cells("pbmc_facs").X)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        return best_time(lambda: NMF(10, random_state=0).fit(logs), repeats=1, warm_up=False)[0]


def cell_type_accuracy(scores, labels):
    """The five-fold accuracy of a vote among the 15 nearest neighbours in `scores`, taken as they are."""
    from sklearn.model_selection import StratifiedKFold, cross_val_score
    from sklearn.neighbors import KNeighborsClassifier

    folds = StratifiedKFold(5, shuffle=True, random_state=0)
    labels = np.asarray(labels, dtype=str)
    return float(cross_val_score(KNeighborsClassifier(15), np.asarray(scores), labels, cv=folds).mean())

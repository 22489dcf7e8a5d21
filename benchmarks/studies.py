"""The real sets as an analyst would prepare and fit them, for the calibration of the findings."""

from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import numpy as np
import pandas as pd
from real import REAL, cells, log_normalised, samples, tables

import factorcheck as fc


class Study(NamedTuple):
    """Reads the views and their metadata; and fits them."""

    read: Callable
    fit: Callable


def factors(rank, loss="squared"):
    return lambda data: fc.fit_factors(data, rank, loss=loss, n_starts=1)


def nmf(rank, loss):
    return lambda data: fc.fit_nmf(data, rank, loss=loss)


def _tables(name, *views, **changes):
    frames = tables(name, *views)
    return {view: changes.get(view, pd.DataFrame)(own) for view, own in frames.items()}, samples(name)


def _cells(name, logs=False, n_cells=1500, n_genes=2000):
    counts = cells(name)
    rng = np.random.default_rng(0)
    counts = counts[np.sort(rng.permutation(counts.n_obs)[:n_cells])]
    values = log_normalised(counts.X) if logs else counts.X
    frame = pd.DataFrame(values.toarray().astype(float), counts.obs_names, counts.var_names)
    return {"rna": _commonest(frame, n_genes)}, counts.obs


def _commonest(frame, count=1000):
    return frame[(frame > 0).sum().nlargest(count).index]


def _seen(frame):
    return frame.loc[:, (frame > 0).sum() >= 5]


def _measured(frame):
    return frame.loc[:, frame.notna().mean() > 0.5]


def _log_shares(frame):
    frame = _seen(frame)
    return np.log1p(1e4 * frame.div(frame.sum(axis=1), axis=0))


def _kostic_table(name):
    return pd.read_csv(REAL / "kostic" / f"{name}.tsv.gz", sep="\t", index_col="Sample")


def _kostic():
    genera, mtb, about = map(_kostic_table, ("genera.counts", "mtb", "metadata"))
    return {"genera": _log_shares(genera), "mtb": np.log1p(mtb)}, about


def _signatures():
    return {"sbs": pd.read_csv(REAL / "breast_signatures" / "catalogue.txt", sep="\t", index_col=0).T}, None


def _citeseq():
    return _tables("citeseq", "rna", "adt", rna=_commonest, adt=_seen)


STUDIES = {
    "breast_tcga": Study(lambda: _tables("breast_tcga", "mrna", "mirna", "protein"), factors(10)),
    "cll": Study(lambda: _tables("cll", "drugs", "mutations"), factors(10)),
    "cll_bernoulli": Study(
        lambda: _tables("cll", "drugs", "mutations"),
        factors(10, {"drugs": "squared", "mutations": "bernoulli"}),
    ),
    "gbm": Study(lambda: _tables("gbm", "copy_number", "methylation", "mrna"), factors(10)),
    "nutrimouse": Study(lambda: _tables("nutrimouse", "gene", "lipid"), factors(8)),
    "infant_gut": Study(
        lambda: _tables("infant_gut", "genera", "metabolites", genera=_log_shares, metabolites=np.log1p),
        factors(10),
    ),
    "infant_gut_nb": Study(
        lambda: _tables("infant_gut", "genera", genera=_seen), factors(5, "negative_binomial")
    ),
    "kostic": Study(_kostic, factors(10)),
    "signatures_kl": Study(_signatures, nmf(4, "kl")),
    "citeseq_kl": Study(_citeseq, nmf(8, "kl")),
    "citeseq_nb": Study(_citeseq, factors(8, "negative_binomial")),
    "pbmc_kl": Study(lambda: _cells("pbmc_facs"), nmf(6, "kl")),
    "pbmc_logs": Study(lambda: _cells("pbmc_facs", logs=True), factors(10)),
    "kang_kl": Study(lambda: _cells("kang"), nmf(10, "kl")),
    "kang_nb": Study(lambda: _cells("kang"), factors(10, "negative_binomial")),
    "kang_logs": Study(lambda: _cells("kang", logs=True), nmf(10, "squared")),
    "bulb_kl": Study(lambda: _cells("olfactory_bulb"), nmf(5, "kl")),
    "bulb_poisson": Study(lambda: _cells("olfactory_bulb"), factors(5, "poisson")),
    "bulb_logs": Study(lambda: _cells("olfactory_bulb", logs=True), factors(8)),
}


#: The views of each set as they come; of cells, only so many that a fit takes seconds.
RAW = {
    "breast_signatures": lambda: _signatures()[0],
    "breast_tcga": lambda: tables("breast_tcga", "mrna", "mirna", "protein"),
    "cll": lambda: tables("cll", "drugs", "mutations"),
    "gbm": lambda: tables("gbm", "copy_number", "methylation", "mrna"),
    "nutrimouse": lambda: tables("nutrimouse", "gene", "lipid"),
    "infant_gut": lambda: tables("infant_gut", "genera", "metabolites"),
    "infant_gut_genera": lambda: tables("infant_gut", "genera"),
    "kostic": lambda: {"genera": _kostic_table("genera.counts"), "mtb": _kostic_table("mtb")},
    "kostic_genera": lambda: {"genera": _kostic_table("genera.counts")},
    "citeseq": lambda: _citeseq()[0],
    **{
        name: lambda name=name: _cells(name, n_cells=900, n_genes=800)[0]
        for name in ("kang", "olfactory_bulb", "pbmc_facs")
    },
}


def _wild(path, change=pd.DataFrame, **reading):
    def read():
        frame = change(fc.read_data(REAL.parent / path, **reading).to_frame())
        return {"data": frame.loc[:, frame.std() > 0]}, None

    return read


def _as_given(rank):
    return lambda data: fc.fit_factors(data, rank, loss="squared", transform="none", n_starts=1)


#: Matrices from outside the real sets.
FURTHER = {
    "leukemia": Study(_wild("wild/leukemia.gct"), _as_given(5)),
    "kidney_mirna": Study(_wild("wild/xena_miRNA_HiSeq_gene.gz", _measured), _as_given(10)),
    "gastric_nmr": Study(_wild("wild/gastric_cancer_nmr.xlsx", np.log), _as_given(8)),
    "golub_nmf": Study(_wild("models/r_nmf/data.csv", np.log1p, samples_in="columns"), nmf(3, "squared")),
    "aml_nmf": Study(_wild("models/rcppml/data.csv", samples_in="columns"), nmf(5, "squared")),
    "chr21_kl": Study(_wild("wild/10x_filtered_feature_bc_matrix.h5", _seen), nmf(4, "kl")),
    "chr21_nb": Study(
        _wild("wild/10x_filtered_feature_bc_matrix.h5", _seen), factors(4, "negative_binomial")
    ),
}
STUDIES |= FURTHER


@cache
def fitted(name):
    """A study's model and data."""
    views, metadata = STUDIES[name].read()
    data = fc.read_data(views, metadata=metadata)
    return STUDIES[name].fit(data), data

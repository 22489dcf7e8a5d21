"""Checked models of every shape that a page has to take."""

import base64
import gzip
import json
import re
from functools import cache

import numpy as np
import pandas as pd
from scipy import sparse

import factorcheck as fc
from factorcheck.cli import demo

nan = np.nan
#: Text that HTML, JavaScript, Vega or a template could take for its own.
ODD_NAMES = [
    "</script><b>",
    "<!--<script>",
    "a.b[0]",
    "'\"\\",
    "constructor",
    "__proto__",
    "{{ x }}",
    "if",
    "µ\u2028&amp;",
]
REMARKS = ["relapsed after the transplant at St Elsewhere in May", "refused, see wife", "HIV positive"]


def decoded(stored):
    value = json.loads(stored)
    return json.loads(gzip.decompress(base64.b64decode(value))) if isinstance(value, str) else value


def embedded(page, anchor):
    """The data of one chart or table of a page."""
    return decoded(re.search(f' id="{anchor}".*?application/json">(.*?)</script>', page, re.DOTALL)[1])


def column(*values):
    return np.array(values, dtype=float)[:, None]


def low_rank(sizes, n_samples=40, rank=3, seed=0, samples=None, features=None, factors=None, **options):
    """A true model and its noisy data. `features` makes the names of a view of a given size."""
    rng = np.random.default_rng(seed)
    scores = pd.DataFrame(rng.standard_normal((n_samples, rank)), samples, factors)
    loadings = {
        view: pd.DataFrame(rng.standard_normal((size, rank)), features and features(size), factors)
        for view, size in sizes.items()
    }
    data = {
        view: scores @ own.T + rng.standard_normal((n_samples, len(own))) for view, own in loadings.items()
    }
    return fc.Model(scores, loadings, **options), data


@cache
def demo_study():
    return fc.simulate(demo.SAMPLES, demo.FEATURES, demo.RANK, faults=demo.FAULTS)


@cache
def demo_check():
    return demo.checked(demo_study())


@cache
def odd_names():
    def names(size):
        return ODD_NAMES + [f"n{number}" for number in range(size - len(ODD_NAMES))]

    views = dict.fromkeys(["</script><b>", "constructor"], 12)
    groups = pd.Series(ODD_NAMES[:2] * 20, names(40))
    model, data = low_rank(
        views, rank=6, samples=names(40), features=names, factors=ODD_NAMES[:6], groups=groups
    )
    data["constructor"].iloc[0] *= 30
    metadata = pd.DataFrame(np.random.default_rng(0).random((40, 4)), names(40), ODD_NAMES[:4])
    positions = pd.DataFrame({"chromosome": np.repeat(ODD_NAMES[:2], 6), "position": range(12)}, names(12))
    return fc.check(model, data, metadata=metadata, positions={"constructor": positions})


@cache
def clinic():
    """Patients with remarks, a stray cell, a map, gene sets and feature names; twelve of them are noisy."""
    import anndata

    ids, rng = [f"PT-{number:03}'x" for number in range(150)], np.random.default_rng(1)
    model, data = low_rank({"rna": 120, "protein": 30}, 150, 11, samples=ids, features=gene_ids)
    scores, loadings = model.scores, model.loadings
    shift = np.outer(scores["Factor1"], 4.0 * (np.arange(120) < 20))
    loadings["rna"].iloc[:20, 0] += 4
    data["rna"] += shift
    data["protein"].iloc[:12] += 4 * rng.standard_normal((12, 30))
    data["rna"] += 3.0 * (np.arange(120) >= 110)
    data["rna"].iloc[3:, 50] = nan
    metadata = pd.DataFrame(
        {
            "subtype": np.where(scores["Factor1"] > 0, "luminal", "basal"),
            "age": (60 + 8 * scores["Factor2"]).round(1),
            "weight": rng.integers(50, 90, 150).astype(object),
            "history": np.where(scores["Factor3"] > 0, REMARKS[0], "none"),
        },
        ids,
    )
    metadata.iloc[7, 2], metadata.iloc[scores["Factor1"].argmax(), 0] = REMARKS[1:]
    cells = anndata.AnnData(data["rna"].rename({ids[-1]: "PT-lost"}))
    cells.obsm["X_umap"] = rng.normal(size=(150, 2))
    return fc.check(
        fc.Model(scores, loadings),
        {"rna": cells, "protein": data["protein"]},
        metadata=metadata.iloc[1:],
        gene_sets={"planted": gene_ids(20), "other": gene_ids(80)[60:]},
        feature_metadata={"rna": {name: name.replace("ENSG", "SYM") for name in gene_ids(120)}},
    )


@cache
def counts():
    """The true model of overdispersed counts with depths, a covariate and two batches."""
    rng = np.random.default_rng(0)
    dose = pd.DataFrame({"dose": rng.standard_normal(120)})
    model = fc.Model(
        rng.standard_normal((120, 2)),
        0.5 * rng.standard_normal((60, 2)),
        intercepts=rng.normal(1, 0.4, (2, 60)),
        groups=["a", "b"] * 60,
        loss="negative_binomial",
        link="log",
        dispersion=np.full(60, 0.2),
        size_factors=rng.lognormal(0, 0.5, 120),
        covariates=dose,
        coefficients=pd.DataFrame({"dose": 0.4 * rng.standard_normal(60)}),
    )
    return fc.check(model, rng.negative_binomial(5, 5 / (5 + model.fitted())))


def gene_ids(size):
    return [f"ENSG{number}" for number in range(size)]


def one_factor():
    return fc.check(
        fc.Model(column(-1, 0, 1), column(4), intercepts=[6]), column(2, 5, 11), positions={"data": [5]}
    )


def one_sample():
    return fc.check(fc.Model(column(1), column(1, 2)), np.array([[1.0, 3.0]]))


def negative_shares():
    x = np.array([[2, 1], [3, 4], [6, 3], [5, 4]])
    return fc.check(fc.Model(np.array([[1, 1], [2, 2], [3, 1], [2, 1]]), np.array([[2, 1], [0, 2]])), x)


def constant_empty_and_exact_views():
    scores = np.array([[0, 0], [1, 0], [2, 0], [3, 0]])
    loadings = np.array([[1, 4], [0, 1], [2, 3]])
    data = {"flat": np.full((4, 3), 0.1), "empty": np.full((4, 3), nan), "exact": scores @ loadings.T}
    positions = dict.fromkeys(data, (1, 2, 3))
    return fc.check(fc.Model(scores, dict.fromkeys(data, loadings)), data, positions=positions)


def nothing_to_explain():
    return fc.check(fc.Model(column(0, 0, 0), column(0)), column(0.1, 0.1, 0.1))


def wrong_scale_and_link():
    scores = column(-2, 1, -1, 2, 3)
    data = {
        "binary": column(0, 0, 1, 1, 1),
        "tiny": 1e-9 * column(1, 3, 2, 5, 9),
        "counts": column(0, 1, 0, 9, 30),
    }
    losses = {"binary": "bernoulli", "tiny": "squared", "counts": "poisson"}
    return fc.check(
        fc.Model(scores, dict.fromkeys(data, column(1)), loss=losses, link={"counts": "log"}), data
    )


def infinite_loss():
    x = np.array([[1, 2, 0], [3, 1, 2], [0, 4, 1], [2, 3, 1]])
    return fc.check(fc.Model(column(0, 2, 1, 2), column(1, 2, 1), loss="kl"), sparse.csr_array(1e9 * x))


def own_scores_and_no_common_samples():
    (first, a), (second, b) = (
        low_rank({view: 8}, 12, samples=[f"{view}{k}" for k in range(12)]) for view in "ab"
    )
    return fc.check(
        fc.Model({"a": first.scores, "b": second.scores}, first.loadings | second.loadings), a | b
    )


def fitted_matrices():
    model, data = low_rank({"joint": 8, "pooled": 6})
    shared = {view: model.fitted(view) for view in data}
    return fc.check(fc.Model.from_fitted(shared=shared, specific={"joint": shared["joint"] / 9}), data)


def outlier_term_and_repeated_features():
    model, data = low_rank({"a": 9}, features=lambda size: list("xxyzzzuvw"))
    term = np.zeros((40, 9))
    term[3, 2] = 25
    spiked = data["a"] + term
    spiked.iloc[5:9, 0] = nan
    return fc.check(fc.Model(model.scores, model.loadings, outliers=term), {"a": spiked}, outliers="after")


#: The first few are also drawn in the browser.
AWKWARD = [
    one_sample,
    constant_empty_and_exact_views,
    wrong_scale_and_link,
    infinite_loss,
    one_factor,
    negative_shares,
    nothing_to_explain,
    own_scores_and_no_common_samples,
    fitted_matrices,
    outlier_term_and_repeated_features,
]


@cache
def refitted():
    """A check with its rank curve and stability."""
    study = fc.simulate(40, (20, 12), 2)
    model = fc.fit_factors(study.data, 2)
    rank = fc.choose_rank(study.data, [1, 2, 3], method="factors")
    return fc.check(model, study.data), rank, fc.stability(model, study.data)

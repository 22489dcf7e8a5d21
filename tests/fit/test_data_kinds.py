import numpy as np
import pytest
from scipy import sparse

import factorcheck as fc
from factorcheck.fit.inputs import FitInput

SHAPE = 60, 200


def kind(source, **reading):
    (view,) = FitInput.masked(fc.read_data(source, **reading), {}, loss="auto").views.values()
    assert (view.transform is not None) == view.kind.needs_logs
    return view.kind.name


def levels(rng, mean, spread):
    return rng.lognormal(mean, spread, SHAPE[1]) * rng.gamma(5, 0.2, SHAPE)


def per(total, values):
    return total * values / values.sum(axis=1, keepdims=True)


SIMULATED = [
    ("COUNTS", lambda rng: rng.poisson(levels(rng, -2, 1))),
    ("COUNTS", lambda rng: rng.poisson(levels(rng, 5, 2.5))),
    ("COUNTS", lambda rng: rng.poisson(300, SHAPE)),
    ("COUNTS", lambda rng: rng.poisson(4, (4, 500))),
    ("COUNTS", lambda rng: np.array([rng.multinomial(5000, p) for p in per(1, levels(rng, 0, 2))])),
    ("COUNTS", lambda rng: rng.poisson(levels(rng, 3, 2)) + 0.37 * (rng.random(SHAPE) < 0.1)),
    ("BINARY", lambda rng: rng.random(SHAPE) < 0.1),
    ("CODES", lambda rng: rng.binomial(2, rng.beta(1, 5, SHAPE[1]), SHAPE)),
    ("CODES", lambda rng: rng.choice([0, 1, 2, 3, 4, 9], SHAPE, p=[0.02, 0.15, 0.6, 0.17, 0.05, 0.01])),
    ("PER_MILLION", lambda rng: per(1e6, levels(rng, 0, 2))),
    ("PER_MILLION", lambda rng: per(1e6, levels(rng, 0, 2)).round()),
    ("INTENSITIES", lambda rng: levels(rng, 2, 2)),
    ("INTENSITIES", lambda rng: levels(rng, 13, 2).round()),
    ("INTENSITIES", lambda rng: (x := levels(rng, 7, 1.5).round()) * (x > 300)),
    ("CONTINUOUS", lambda rng: rng.integers(-2, 3, SHAPE)),
    ("CONTINUOUS", lambda rng: rng.beta(0.3, 0.3, SHAPE)),
    ("CONTINUOUS", lambda rng: per(100, levels(rng, 0, 2))),
    ("CONTINUOUS", lambda rng: np.log2(1 + levels(rng, 5, 2))),
    ("CONTINUOUS", lambda rng: rng.normal(10, 1, SHAPE) * 10.0 ** rng.integers(0, 6, SHAPE[1])),
    ("CONTINUOUS", lambda rng: 1e3 * rng.gamma(1, size=(60, 4)) @ rng.gamma(1, size=(4, 200))),
    ("CONTINUOUS", lambda rng: 1e3 * rng.gamma(0.3, size=(60, 5)) @ rng.gamma(0.3, size=(5, 200))),
    (
        "CONTINUOUS",
        lambda rng: abs(
            1e3 * rng.gamma(0.5, size=(60, 3)) @ rng.gamma(0.5, size=(3, 200)) + rng.normal(0, 30, SHAPE)
        ),
    ),
    (
        "INTENSITIES",
        lambda rng: np.exp(
            rng.normal(size=(60, 3)) @ rng.normal(0, 0.7, (3, 200)) + rng.normal(7, 0.2, SHAPE)
        ),
    ),
]


@pytest.mark.parametrize(("expected", "draw"), SIMULATED)
def test_simulated_kinds_however_they_are_stored(expected, draw):
    rng = np.random.default_rng(0)
    x = draw(rng)
    gappy = np.where(rng.random(x.shape) < 0.05, np.nan, x)
    assert [kind(x), kind(sparse.csr_array(x)), kind(gappy)] == [expected] * 3


@pytest.mark.parametrize(
    ("expected", "files"),
    [
        ("COUNTS", "real/kang/counts.h5ad real/citeseq/adt.csv.gz real/infant_gut/genera.csv.gz"),
        ("COUNTS", "real/breast_signatures/catalogue.txt wild/featureCounts.txt wild/qiime1_otu_table.txt"),
        ("BINARY", "real/cll/mutations.csv.gz"),
        ("INTENSITIES", "real/kostic/mtb.tsv.gz real/infant_gut/metabolites.csv.gz"),
        ("INTENSITIES", "wild/maxquant_proteinGroups.txt wild/gastric_cancer_nmr.xlsx"),
        ("PER_MILLION", "models/cnmf/pbmc/cnmf_tmp/pbmc.tpm.h5ad"),
        ("CONTINUOUS", "real/cll/drugs.csv.gz real/nutrimouse/lipid.csv.gz real/gbm/copy_number.csv.gz"),
        ("CONTINUOUS", "wild/xena_miRNA_HiSeq_gene.gz models/scanpy_pca/pca.h5ad models/rcppml/data.csv"),
    ],
)
def test_real_kinds(expected, files, shared_data):
    sides = {"catalogue.txt": "columns", "data.csv": "columns", "mtb.tsv.gz": "rows"}
    paths = [shared_data / name for name in files.split()]
    assert {kind(path, samples_in=sides.get(path.name)) for path in paths} == {expected}


def test_whole_intensities_that_were_raised_to_a_floor(shared_data):
    assert kind(shared_data / "models/r_nmf/data.csv") == "INTENSITIES"

import errno
import subprocess
import sys
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import factorcheck as fc
from factorcheck.core.notes import Note
from factorcheck.families import Family
from factorcheck.matrix.base import InMemory
from factorcheck.model.data import Data, View
from factorcheck.model.hdf5 import Store
from factorcheck.model.model import Details
from factorcheck.model.reading import read_model_file
from factorcheck.model.records import FitRecord, Origin
from factorcheck.model.writing import VERSION, is_model_file

SAMPLES = ["001", "1", "é b", "s/4"]


def table(rows, columns, start=0):
    size = len(rows) * len(columns)
    return pd.DataFrame(np.arange(start, start + size).reshape(len(rows), -1) / 7, rows, columns)


def full_model():
    """Every attribute in use. version1.h5 holds this model: never change one without the other."""
    factors, genes, proteins = ["cycle", "10"], ["G1", "G2", "G3"], ["G1", "μ"]
    model = fc.Model(
        table(SAMPLES, factors),
        {"rna/counts": table(genes, factors, 3), "protein": table(proteins, factors, 5)},
        intercepts={"protein": table(["b", "a"], proteins, 2)},
        loss={"rna/counts": "poisson", "protein": 1.5},
        link={"rna/counts": "softplus"},
        nonnegative=True,
        shared=["10"],
        groups=pd.Categorical(["a", "b", "a", "b"], ["b", "a"]),
        outliers={"rna/counts": sparse.csr_array(np.eye(4, 3) * 9), "protein": table(SAMPLES, proteins)},
    )
    annotation = pd.DataFrame({"chromosome": ["1", "X", "2"], "start": [5, 7, 9]}, genes)
    views = {
        "rna/counts": View(
            InMemory(sparse.csr_array(np.eye(4, 3, dtype=np.int32))),
            pd.Index(SAMPLES),
            pd.Index(genes),
            annotation,
        ),
        "protein": View.of(table(SAMPLES[:0:-1], proteins).replace(0, np.nan), "protein"),
    }
    metadata = pd.DataFrame({"age": [1.5, 2, np.nan, 4], "arm": pd.Categorical(list("xyyx"))}, SAMPLES)
    return model.with_details(
        data=Data(views, metadata=metadata, notes=[Note("protein", "title", "A title was skipped.")]),
        weights={"protein": pd.Series([0.5, 2.0], proteins)},
        fit=FitRecord("nmf", {"rank": 2, "loss": {"protein": 1.5}}, (3.0, 0.1 + 0.2), False),
        origin=Origin("MOFA", ("protein",), {"version": "0.7"}),
        notes=[Note("", "convergence", "Not converged.", "warning")],
    )


def assert_same(one, other):
    assert type(one) is type(other)
    if isinstance(one, fc.Model | Details):
        assert_same(vars(one), vars(other))
    elif isinstance(one, dict):
        assert list(one) == list(other)
        for key in one:
            assert_same(one[key], other[key])
    elif isinstance(one, Data):
        assert one.views == other.views
        assert_same(one.metadata, other.metadata)
        assert_same(one.notes, other.notes)
        for view in one.views:
            assert_same(one.to_frame(view), other.to_frame(view))
            assert_same(one[view].feature_metadata, other[view].feature_metadata)
            assert one[view].matrix.is_sparse == other[view].matrix.is_sparse
    elif isinstance(one, pd.DataFrame):
        pd.testing.assert_frame_equal(one, other, check_exact=True, check_index_type=True)
    elif isinstance(one, pd.Series):
        pd.testing.assert_series_equal(one, other, check_exact=True, check_index_type=True)
    elif isinstance(one, Family):
        assert_same(vars(one), vars(other))
    elif sparse.issparse(one):
        np.testing.assert_array_equal(one.toarray(), other.toarray())
    else:
        assert np.all(one == other)


def views_with_own_scores():
    scores = {"a": table(SAMPLES, ["F1", "F2"]), "b": table(["new", "1"], ["F2", "F3"])}
    return fc.Model(
        scores, {"a": table(["x"], ["F1", "F2"]), "b": table(["x", "x"], ["F2", "F3"])}, shared=[]
    )


def known_by_its_fit():
    shared = table(SAMPLES, ["x", "y"]).replace(0, np.nan)
    return fc.Model.from_fitted({"a": shared}, {"a": shared * 2}, intercepts=[1, 2], groups=list("uuvv"))


def without_ids():
    model = fc.Model(np.ones((3, 1)), [[2.0], [3.0]], outliers=sparse.csr_array((3, 2)))
    return model.with_details(data=fc.read_data(np.eye(3, 2, dtype=bool)))


def with_known_terms():
    genes = ["x", "y"]
    return fc.Model(
        table(SAMPLES, ["F1"]),
        {"a": table(genes, ["F1"]), "b": table(genes, ["F1"])},
        loss={"a": "negative_binomial"},
        link="log",
        dispersion=[0.5, 0],
        size_factors=pd.Series([1, 2, 0.5, 0], SAMPLES[::-1]),
        covariates=table(SAMPLES, ["age", "dose"]),
        coefficients={"b": table(genes, ["dose", "age"])},
        groups=list("uuvv"),
        scales={"a": table(["v", "u"], genes, 1)},
    )


def fitted():
    values = np.random.default_rng(0).poisson(3, (20, 8))
    return fc.fit_nmf({"a": values, "b": values[:, :4]}, 2, loss={"a": "kl"}, specific_rank=1, outliers=True)


@pytest.mark.parametrize(
    "make", [full_model, views_with_own_scores, known_by_its_fit, without_ids, with_known_terms, fitted]
)
def test_a_model_comes_back_whole(make, tmp_path):
    model = make()
    with fc.options(block_rows=3):
        model.save(tmp_path / "new folder" / "model.h5")
    assert_same(model, fc.read_model(tmp_path / "new folder" / "model.h5"))


def test_a_file_of_version_1_still_opens():
    assert_same(full_model(), fc.read_model(Path(__file__).parents[1] / "model_file" / "version1.h5"))


def test_metadata_of_mixed_types_are_kept_as_text(tmp_path):
    metadata = pd.DataFrame({"dose": [1, "high", None], 7: pd.cut([1, 2, 3], 2)})
    model = without_ids()
    model.with_details(data=model.data.with_metadata(metadata)).save(tmp_path / "model.h5")
    saved = fc.read_model(tmp_path / "model.h5").data.metadata
    assert saved["dose"].dropna().tolist() == ["1", "high"]
    assert saved[7].tolist() == metadata[7].astype(str).tolist()


def test_a_later_version_asks_for_an_upgrade(tmp_path):
    without_ids().save(tmp_path / "model.h5")
    with h5py.File(tmp_path / "model.h5", "r+") as file:
        file.attrs["version"] = VERSION + 1
    with pytest.raises(fc.InputError, match="Upgrade factorcheck"):
        fc.read_model(tmp_path / "model.h5")


def test_only_a_model_or_an_empty_file_is_replaced(tmp_path):
    (tmp_path / "counts.csv").write_text("a,b\n1,2\n")
    with h5py.File(tmp_path / "mofa.h5", "w") as file:
        file["expectations"] = [1]
    for path in (tmp_path / "counts.csv", tmp_path / "mofa.h5"):
        before = path.read_bytes()
        with pytest.raises(fc.InputError, match="not a factorcheck model"):
            without_ids().save(path)
        assert path.read_bytes() == before
    with pytest.raises(fc.InputError, match="not a factorcheck model"):
        without_ids().save(tmp_path)
    (tmp_path / "model.h5").touch()
    without_ids().save(tmp_path / "model.h5")
    full_model().save(tmp_path / "model.h5")
    assert fc.read_model(tmp_path / "model.h5").factors == ["cycle", "10"]


def test_a_failed_write_keeps_the_previous_file(tmp_path, monkeypatch):
    without_ids().save(tmp_path / "model.h5")

    def fail(*_):
        raise OSError("No space left on device")

    monkeypatch.setattr(Store, "put_ids", fail)
    with pytest.raises(OSError, match="No space"):
        full_model().save(tmp_path / "model.h5")
    assert [path.name for path in tmp_path.iterdir()] == ["model.h5"]
    assert_same(without_ids(), fc.read_model(tmp_path / "model.h5"))


@pytest.mark.parametrize("harm", ["flip", "blank", "scramble", "cut"])
def test_a_damaged_file_gives_the_right_model_or_an_input_error(harm, tmp_path):
    model, path, random = full_model(), tmp_path / "model.h5", np.random.default_rng(4)
    model.save(path)
    whole, refused = np.fromfile(path, np.uint8), 0
    for place in random.choice(np.flatnonzero(whole), 50):
        content, span = whole.copy(), slice(place, place + random.integers(1, 300))
        if harm == "flip":
            content[place] ^= 1 << random.integers(8)
        elif harm == "cut":
            content = content[:place]
        else:
            content[span] = random.integers(256, size=len(content[span])) if harm == "scramble" else 0
        content.tofile(path)
        try:
            assert_same(model, fc.read_model(path) if is_model_file(path) else read_model_file(path))
        except fc.InputError:
            refused += 1
    assert refused > 25


@pytest.mark.skipif(sys.platform == "win32", reason="limits the size of files")
def test_a_full_disk_is_an_error_that_keeps_the_earlier_model(tmp_path):
    script = """
import resource, sys, numpy as np, factorcheck as fc
model = fc.Model(np.ones((300, 2)), np.ones((50, 2))).with_details(data=fc.read_data(np.ones((300, 50))))
for limit in (0, 100, 1000, 3000, 10_000, 100_000):
    resource.setrlimit(resource.RLIMIT_FSIZE, (limit, resource.RLIM_INFINITY))
    try:
        model.save(sys.argv[1])
    except OSError as error:
        print(error.errno)
"""
    without_ids().save(tmp_path / "model.h5")
    printed = subprocess.check_output([sys.executable, "-c", script, tmp_path / "model.h5"], text=True)
    assert printed.split() == [str(errno.EFBIG)] * 6
    assert [path.name for path in tmp_path.iterdir()] == ["model.h5"]
    assert_same(without_ids(), fc.read_model(tmp_path / "model.h5"))


@pytest.mark.parametrize("name", ["description", "scores", "views/0/loadings", "data/views/0/values"])
def test_a_tiny_file_that_declares_a_huge_array_is_refused(name, tmp_path):
    without_ids().save(tmp_path / "model.h5")
    with h5py.File(tmp_path / "model.h5", "r+") as file:
        del file[name]
        file.create_dataset(name, (10**6, 10**6), float, chunks=True).attrs["crc32"] = 0
    with pytest.raises(fc.InputError, match="declares more values"):
        fc.read_model(tmp_path / "model.h5")


def test_ids_that_are_shuffled_numbers_open_with_every_term(tmp_path):
    ids = pd.Index(["2", "0", "3", "1"])
    values = pd.DataFrame(np.arange(1.0, 9).reshape(4, 2), ids, ["a", "b"])
    model = fc.Model(
        values,
        values,
        intercepts=values["a"],
        loss="negative_binomial",
        link="identity",
        dispersion=values["a"],
        covariates=values,
        coefficients=values,
        size_factors=values["b"],
        scales=values["b"],
        groups=pd.Series([*"xyxy"], ids),
    )
    model.save(tmp_path / "model.h5")
    opened = fc.read_model(tmp_path / "model.h5")
    pd.testing.assert_frame_equal(opened.covariates, model.covariates)
    pd.testing.assert_frame_equal(opened.fitted(), model.fitted())

import pickle
import sys

import numpy as np
import pytest

import factorcheck as fc
from factorcheck.io import tools
from factorcheck.io.models import READERS
from tests.io.tools.fits import r2


def test_what_is_no_model(models, tmp_path):
    (tmp_path / "model.pkl").write_bytes(pickle.dumps({}))
    sources = {
        tmp_path / "model.pkl": "never opened",
        tmp_path / "absent": "does not exist",
        tmp_path: "no cNMF",
        models / "cnmf/counts.h5ad": "No MOFA, PCA",
        3: "Cannot read a model",
    }
    for source, cause in sources.items():
        with pytest.raises(fc.InputError, match=cause):
            fc.read_model(source)
    with pytest.raises(fc.InputError, match="'loss'"):
        fc.read_model(models / "mofa2_r/model.hdf5", loss="kl")


NEW_TOOL = """
import numpy as np

from factorcheck.io.models import model_reader
from factorcheck.model.model import Model
from factorcheck.model.records import Origin, Unsaved


@model_reader(lambda source: source.path is not None and (source.path / "toy_scores.txt").exists())
def read_toy(folder, *, loss="squared"):
    scores, loadings = (np.loadtxt(folder / f"toy_{name}.txt", ndmin=2) for name in ("scores", "loadings"))
    return Model(scores, loadings, loss=loss).with_details(origin=Origin("Toy", unsaved={"data": Unsaved()}))
"""


def test_a_new_tool_is_one_new_file(tmp_path, monkeypatch):
    (tmp_path / "toy_scores.txt").write_text("-1\n0\n1\n")
    (tmp_path / "toy_loadings.txt").write_text("1\n2\n")
    data = np.array([[4.0, 5], [5, 7], [6, 9]])
    with pytest.raises(fc.InputError, match="no cNMF"):
        fc.read_model(tmp_path)
    (tmp_path / "toy.py").write_text(NEW_TOOL)
    monkeypatch.setattr(tools, "__path__", [*tools.__path__, str(tmp_path)])
    monkeypatch.setattr("factorcheck.io.models.READERS", list(READERS))
    try:
        np.testing.assert_allclose(fc.read_model(tmp_path, data, loss="squared").fitted(), data)
        assert r2(tmp_path, data) == {"data": pytest.approx(1)}
        with pytest.raises(fc.InputError, match="'solution'"):
            fc.read_model(tmp_path, solution=2)
    finally:
        sys.modules.pop(f"{tools.__name__}.toy", None)

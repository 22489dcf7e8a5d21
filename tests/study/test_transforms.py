from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import factorcheck as fc
from factorcheck.model.transform import Transform

#: Release 0.1.0 wrote tests/model_file/version1_cnmf_*.h5 from a made-up run on these counts.
COUNTS = pd.DataFrame(np.arange(24).reshape(6, 4) ** 2 % 11 + 1, [f"c{i}" for i in range(6)], list("abcd"))


def exact_model(values, transform=None):
    scores = pd.DataFrame(values.to_numpy(), values.index)
    return fc.Model(scores, pd.DataFrame(np.eye(values.shape[1]), values.columns), transform=transform)


def scaled_model():
    """Applying its transform twice would show, and nothing in the values tells that it was applied."""
    transform = Transform(10, ["d", "a", "b"], unit_variance=True, deviations=[2.0, 3.0, 4.0])
    return exact_model(COUNTS.div(COUNTS.sum(axis=1), axis=0)[["d", "a", "b"]] * 10 / [2, 3, 4], transform)


def r2(model, data=None):
    return fc.decompose(model, data).views["r2"].item()


def test_a_transform_is_applied_once(tmp_path):
    model = scaled_model()
    assert r2(model, COUNTS) == pytest.approx(1)
    np.testing.assert_allclose(fc.project(model, COUNTS), model.scores)
    for holder in (fc.read_model(model, COUNTS), fc.project_model(model, COUNTS)):
        holder.save(tmp_path / "model.h5")
        for own in (holder, fc.read_model(tmp_path / "model.h5")):
            assert own.transform == model.transform
            assert [r2(own), r2(own, own.data), r2(own, COUNTS)] == pytest.approx([1, 1, 1])
            np.testing.assert_allclose(fc.project(own, own.data), model.scores)


@pytest.mark.parametrize("order", [1, -1])
def test_each_compared_model_gets_its_own_transform(order):
    models = [scaled_model(), exact_model(COUNTS[["c", "b", "d"]])][::order]
    views = fc.compare(models, COUNTS).views
    assert list(views["r2"]) == pytest.approx([1, 1])
    assert list(views["n_features"]) == [2, 2]


@pytest.mark.parametrize(
    ("pairing", "expected"), [("tpm", 0.8989857554441164), ("counts", 0.7948413584526377)]
)
def test_a_cnmf_model_of_version_1_keeps_its_normalisation(pairing, expected, tmp_path):
    old = fc.read_model(Path(__file__).parents[1] / "model_file" / f"version1_cnmf_{pairing}.h5")
    old.save(tmp_path / "model.h5")
    new = fc.read_model(tmp_path / "model.h5")
    assert (new.transform, new.origin) == (old.transform, old.origin)
    assert old.transform["data"].features == ["d", "a", "b"]
    for model in (old, new):
        for data in (None, COUNTS, model.data.to_frame()):
            assert r2(model, data) == pytest.approx(expected)


def test_deviations_that_were_not_saved_are_not_taken_from_other_samples():
    model = fc.read_model(Path(__file__).parents[1] / "model_file" / "version1_cnmf_counts.h5")
    with pytest.raises(fc.InputError, match="other cells"):
        fc.project(model, COUNTS[:3])

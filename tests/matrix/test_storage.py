"""Data on disk or on Dask give what the same data give in memory."""

import os
import signal
from contextlib import nullcontext, suppress
from functools import partial

import anndata
import dask.array as da
import h5py
import numpy as np
import pandas as pd
import pytest
import zarr
from distributed import Client, LocalCluster
from pandas.testing import assert_frame_equal
from scipy import sparse

import factorcheck as fc
from factorcheck.cli import main
from factorcheck.io import stores
from factorcheck.matrix import cluster
from factorcheck.matrix.blocks import Blocks, Partial, gather

pytestmark = pytest.mark.filterwarnings("ignore::FutureWarning", "ignore::UserWarning")
LAYOUTS = {"dense": np.asarray, "csr": sparse.csr_matrix, "csc": sparse.csc_matrix}


@pytest.fixture(scope="module")
def study():
    """A KL model, and two views in different orders that each lack some of its samples and features."""
    rng = np.random.default_rng(0)
    scores = pd.DataFrame(rng.gamma(0.7, size=(150, 3)), [f"cell{i}" for i in range(150)])
    frames, loadings = {}, {}
    for view, p in (("rna", 40), ("adt", 12)):
        loadings[view] = pd.DataFrame(rng.gamma(0.5, size=(p, 3)), [f"{view}{j}" for j in range(p)])
        fit = scores @ loadings[view].T
        counts = (fit * 0 + rng.poisson(fit)).mask(rng.random(fit.shape) < 0.02)
        frames[view] = counts.sample(140, random_state=p).sample(frac=1, axis=1, random_state=0)
    return fc.Model(scores[5:], {view: own[2:] for view, own in loadings.items()}, loss="kl"), frames


def annotated(frame, layout):
    return anndata.AnnData(layout(frame.to_numpy()), obs=frame[[]], var=frame.T[[]])


def on_dask(frame, layout):
    return annotated(frame, lambda x: da.from_array(layout(x), chunks=(37, 7), asarray=False))


def write(frames, layout, path):
    is_zarr = path.suffix == ".zarr"
    with nullcontext(zarr.open_group(path, mode="w")) if is_zarr else h5py.File(path, "w") as root:
        parts = {view: annotated(frame, layout) for view, frame in frames.items()}
        anndata.io.write_elem(root, "mod", parts, dataset_kwargs={} if is_zarr else {"compression": "gzip"})
        root["mod"].attrs["mod-order"] = list(frames)
        anndata.io.write_elem(root, "obs", pd.concat(frames.values(), axis=1)[[]])
        anndata.io.write_elem(root, "var", pd.concat(frames.values()).T[[]])
    return path


def assert_same_check(study, data):
    model, frames = study
    expected = fc.check(model, frames)
    with fc.options(memory=2**19):
        actual = fc.check(model, data)
        assert not any(view.matrix.in_memory for view in actual.variance.study.views.values())
        for name in ("views", "factors", "agreement"):
            assert_frame_equal(getattr(actual.variance, name), getattr(expected.variance, name), rtol=1e-9)
        for name in ("features", "samples", "view_similarity"):
            assert_frame_equal(getattr(actual.residuals, name), getattr(expected.residuals, name), rtol=1e-9)
        assert [finding.kind for finding in actual.findings] == [
            finding.kind for finding in expected.findings
        ]
        assert_frame_equal(fc.project(model, data), fc.project(model, frames), atol=1e-6)


def assert_same_fits(frames, data):
    for fit in (partial(fc.fit_nmf, loss="kl"), fc.fit_nmf, fc.fit_factors):
        actual, expected = (
            fit(source, 2, max_iterations=8, n_starts=1).fitted("adt") for source in (data, frames)
        )
        assert_frame_equal(actual, expected, rtol=1e-3, atol=1e-3)


@pytest.mark.parametrize("layout", LAYOUTS.values(), ids=LAYOUTS)
@pytest.mark.parametrize("name", ["study.h5mu", "study.zarr"])
def test_lazy_files(study, layout, name, tmp_path):
    assert_same_check(study, fc.read_data(write(study[1], layout, tmp_path / name), lazy=True))


@pytest.mark.parametrize("layout", LAYOUTS.values(), ids=LAYOUTS)
def test_backed_anndata(study, layout, tmp_path):
    for view, frame in study[1].items():
        annotated(frame, layout).write_h5ad(tmp_path / f"{view}.h5ad")
    assert_same_check(
        study, {view: anndata.read_h5ad(tmp_path / f"{view}.h5ad", backed="r") for view in study[1]}
    )


@pytest.mark.parametrize("layout", LAYOUTS.values(), ids=LAYOUTS)
def test_dask_arrays(study, layout):
    assert_same_check(study, {view: on_dask(frame, layout) for view, frame in study[1].items()})


@pytest.mark.parametrize("layout", LAYOUTS.values(), ids=LAYOUTS)
def test_fitters_on_disk_and_on_dask(study, layout, tmp_path):
    in_memory = {view: annotated(frame, layout) for view, frame in study[1].items()}
    assert_same_fits(in_memory, fc.read_data(write(study[1], layout, tmp_path / "study.h5mu"), lazy=True))
    assert_same_fits(in_memory, {view: on_dask(frame, layout) for view, frame in study[1].items()})


def test_a_bare_dask_array_in_many_chunks():
    x = np.random.default_rng(0).standard_normal((300, 4))
    model = fc.Model(x[:, 0], [1, 0, 0, 0])
    actual = fc.inspect_residuals(model, da.from_array(x, chunks=(2, 4)))
    assert_frame_equal(actual.samples, fc.inspect_residuals(model, x).samples)
    with pytest.raises(fc.InputError, match="compute_chunk_sizes"):
        fc.read_data(da.from_array(x)[da.from_array(x[:, 0]) > 0])


def test_scattered_rows_are_read_one_by_one(tmp_path):
    x = sparse.random_array((900, 6), density=0.3, format="csr", rng=0)
    anndata.AnnData(x).write_h5ad(tmp_path / "x.h5ad")
    rows = np.array([850, 3, 400])
    actual = gather(fc.read_data({"x": tmp_path / "x.h5ad"}, lazy=True)["x"].matrix, rows, np.array([4, 1]))
    np.testing.assert_array_equal(actual, x.toarray()[rows][:, [4, 1]])


def test_what_cannot_fit_is_refused_or_left_on_disk(study, tmp_path, monkeypatch):
    path = write(study[1], np.asarray, tmp_path / "study.h5mu")
    monkeypatch.setattr(stores, "available_memory", lambda: 1000)
    with pytest.raises(fc.InputError, match="lazy=True"):
        fc.read_data(path)
    study[0].save(tmp_path / "model.h5")
    assert main(["check", str(tmp_path / "model.h5"), str(path)]) == 0


@pytest.mark.parametrize("is_lazy", [False, True])
@pytest.mark.parametrize("damage", ["truncated", "short", "indices"])
def test_a_damaged_file_gives_a_clear_error(study, damage, is_lazy, tmp_path):
    path = write(study[1], sparse.csr_matrix, tmp_path / "study.h5mu")
    if damage == "truncated":
        os.truncate(path, path.stat().st_size // 2)
    else:
        with h5py.File(path, "r+") as file:
            indices = file["mod/rna/X/indices"]
            indices.resize((10,)) if damage == "short" else indices.__setitem__(-1, 10**6)
    with pytest.raises(fc.InputError, match=r"truncated|damaged"):
        fc.decompose(study[0], fc.read_data(path, lazy=is_lazy))


def test_a_file_that_changed_is_not_read_as_the_old_one(study, tmp_path):
    data = fc.read_data(write(study[1], np.asarray, tmp_path / "study.h5mu"), lazy=True)
    write({view: frame[::-1] for view, frame in study[1].items()}, np.asarray, tmp_path / "study.h5mu")
    with pytest.raises(fc.InputError, match="has changed"):
        fc.decompose(study[0], data)


@pytest.fixture(scope="class")
def client():
    settings = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with LocalCluster(**settings, silence_logs=50) as local, Client(local) as connected:
        yield connected


class TestCluster:
    def test_files_and_arrays(self, client, study, tmp_path):
        assert_same_check(
            study, fc.read_data(write(study[1], sparse.csr_matrix, tmp_path / "s.h5mu"), lazy=True)
        )
        assert_same_check(study, {view: on_dask(frame, np.asarray) for view, frame in study[1].items()})

    def test_fitters(self, client, study, tmp_path):
        path = write(study[1], sparse.csr_matrix, tmp_path / "study.h5mu")
        assert_same_fits(fc.read_data(path), fc.read_data(path, lazy=True))

    def test_the_workers_read_the_blocks(self, client, study, tmp_path):
        data = fc.read_data(write(study[1], sparse.csr_matrix, tmp_path / "study.h5mu"), lazy=True)
        found = Blocks.of(data["rna"].matrix).fold(lambda block: Partial({os.getpid(): block.shape[0]}))
        assert os.getpid() not in found.sums and sum(found.sums.values()) == 140

    def test_the_command_line(self, client, study, tmp_path, capsys):
        study[0].save(tmp_path / "model.h5")
        arguments = [
            "check",
            str(tmp_path / "model.h5"),
            str(write(study[1], np.asarray, tmp_path / "s.h5mu")),
        ]
        assert main([*arguments, "--scheduler", client.scheduler.address]) == 0
        assert str(fc.check(*study)).split("Worst")[0] in capsys.readouterr().out

    def test_a_killed_worker_changes_nothing(self, client, study, tmp_path, monkeypatch):
        data = fc.read_data(write(study[1], sparse.csr_matrix, tmp_path / "study.h5mu"), lazy=True)
        marker, real_fold = tmp_path / "killed", cluster.fold

        def dying_once(kernel, *arguments):
            result = kernel(*arguments)
            with suppress(FileExistsError):
                marker.touch(exist_ok=False)
                os.kill(os.getpid(), signal.SIGKILL)
            return result

        monkeypatch.setattr(
            cluster, "fold", lambda kernel, *rest: real_fold(partial(dying_once, kernel), *rest)
        )
        with fc.options(block_rows=10):
            actual = fc.decompose(study[0], data)
        assert marker.exists()
        assert_frame_equal(actual.factors, fc.decompose(*study).factors, rtol=1e-9)

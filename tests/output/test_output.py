import errno
import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import factorcheck as fc
from factorcheck.core.notes import Note, notes_table
from factorcheck.core.quantities import QUANTITIES
from factorcheck.core.text import notes_text

IDS = ["=1+1", "+cmd", "-2+3", "@SUM(A1)", "\tx", " =x", "-1.5", "plain", "</script><b>", "\x1b[31mred"]


@pytest.fixture(scope="module")
def result():
    rng = np.random.default_rng(0)
    x = pd.DataFrame(rng.standard_normal((10, 10)), IDS, IDS).assign(plain=np.nan)
    scores = pd.DataFrame(rng.standard_normal((10, 2)), IDS, ["=f", "view"])
    return fc.check(fc.Model(scores, {"=v": rng.standard_normal((10, 2)) / 9}), x)


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_the_summary_is_strict_json_and_the_tables_are_whole(result, tmp_path):
    result.save(tmp_path)
    summary = json.loads((tmp_path / "summary.json").read_text(), parse_constant=pytest.fail)
    assert summary["views"]["=v"]["r2"] == result.variance.views["r2"].iloc[0]
    assert {tmp_path / name for name in [*summary["files"], "summary.json"]} == set(contents(tmp_path))
    assert "report.html" in summary["files"]
    features = pd.read_csv(tmp_path / "tables" / "residual_features.csv")
    assert_allclose(features[list(result.residuals.features)], result.residuals.features)


def test_users_text_stays_text(result, tmp_path):
    result.save(tmp_path)
    features = pd.read_csv(tmp_path / "tables" / "residual_features.csv", dtype=str)
    assert list(features["feature"]) == ["'" + name for name in IDS[:6]] + IDS[6:]
    assert features["bias"].str.startswith("-").any()
    for path in (tmp_path / "tables").iterdir():
        cells = pd.read_csv(path, header=None, dtype=str).stack().dropna()
        assert not cells.str.match(r"\s*[=@+]").any(), path
    assert "\x1b" not in str(result)
    assert "<b>" not in result._repr_html_()


def test_the_print_out_names_features_as_the_report_does():
    rng = np.random.default_rng(0)
    scores, loadings = rng.normal(size=(80, 2)), rng.normal(size=(40, 2))
    ids = [f"D_{number:03}" for number in range(40)]
    x = pd.DataFrame(scores @ loadings.T + rng.normal(size=(80, 40)), columns=ids)
    x["D_007"] += 5
    names = {own: f"drug {own[2:]}" for own in ids}
    result = fc.check(fc.Model(scores, {"drugs": loadings}), {"drugs": x}, feature_metadata=names)
    printed = " ".join(str(result).split())
    assert "drugs: drug 007 (" in printed and "'drug 007'" in printed and "D_007" not in printed
    assert ("D_007",) in [finding.features for finding in result.findings]


def test_the_print_out_of_one_view_does_not_speak_of_sharing(result):
    printed = result.variance.shares_text()
    assert "= factors  + offset" in printed
    assert "shared" not in printed and "specific" not in printed


def test_a_feature_that_fits_as_expected_is_not_printed_as_the_worst():
    rng = np.random.default_rng(0)
    scores, loadings = rng.normal(size=(200, 1)), np.ones((5, 1))
    model = fc.Model(scores, loadings, loss="bernoulli")
    likeliest = (scores @ loadings.T > 0).astype(float)
    residuals = fc.inspect_residuals(model, likeliest)
    assert residuals.features["excess"].max() < 1
    assert residuals.worst_text().splitlines()[1].endswith("none stands out")


def test_an_earlier_output_is_replaced_and_other_files_are_kept(result, tmp_path):
    (tmp_path / "mine.txt").write_text("mine")
    result.save(tmp_path, tables={"extra": pd.DataFrame({"a": [1]})})
    result.save(tmp_path)
    assert not (tmp_path / "tables" / "extra.csv").exists()
    assert (tmp_path / "mine.txt").read_text() == "mine"


@pytest.mark.parametrize("name", ["summary.json", "report.html", "tables/variance_views.csv", "tables"])
@pytest.mark.parametrize("earlier", [False, True])
def test_a_file_that_is_not_ours_is_never_replaced(result, name, earlier, tmp_path):
    if earlier and name != "tables":
        result.save(tmp_path)
    (tmp_path / name).parent.mkdir(exist_ok=True)
    (tmp_path / name).write_text('{"mine": 1}')
    before = contents(tmp_path)
    with pytest.raises(fc.InputError, match=name):
        result.save(tmp_path)
    assert contents(tmp_path) == before


def test_an_input_is_never_replaced(result, tmp_path):
    result.save(tmp_path)
    with pytest.raises(fc.InputError, match="an input"):
        result.save(tmp_path, inputs=[tmp_path / "tables" / "residual_samples.csv"])


def test_a_page_replaces_only_a_page(result, tmp_path):
    result.to_html(tmp_path / "page.html")
    result.to_html(tmp_path / "page.html")
    (tmp_path / "data.csv").write_text("mine")
    with pytest.raises(fc.InputError, match="did not write"):
        result.to_html(tmp_path / "data.csv")
    assert (tmp_path / "data.csv").read_text() == "mine"


@pytest.mark.parametrize("failure", [OSError(errno.ENOSPC, "No space left on device"), KeyboardInterrupt()])
def test_a_failure_keeps_the_previous_output(result, failure, tmp_path):
    def fail(path):
        path.write_text("half")
        raise failure

    result.save(tmp_path)
    before = contents(tmp_path)
    with pytest.raises(type(failure)):
        result.save(tmp_path, tables={"variance_views": pd.DataFrame({"a": [1]})}, files={"last.txt": fail})
    assert contents(tmp_path) == before


def test_kernels_run_where_no_cache_can_be_written(tmp_path):
    # This is the one place that numba may cache in, and it cannot be made.
    (tmp_path / "file").touch()
    settings = {
        "NUMBA_CACHE_DIR": str(tmp_path / "file" / "cache"),
        "NUMBA_CACHE_LOCATOR_CLASSES": "UserProvidedCacheLocator",
    }
    script = "import factorcheck as fc; print(fc.decompose(fc.Model([1, 2, 3], [1]), [1, 2, 4]))"
    assert b"78.6%" in subprocess.check_output([sys.executable, "-c", script], env=os.environ | settings)


def test_the_docs_give_every_quantity_in_its_own_words():
    page = (Path(__file__).parents[2] / "docs" / "quantities.md").read_text(encoding="utf-8")
    for name, quantity in QUANTITIES.items():
        assert f"| `{name}` | `{quantity.formula}` | {quantity.meaning} |" in page


def test_a_tilde_is_the_home_folder_for_output_too(result, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.chdir(tmp_path)
    result.save("~/out")
    result.to_html("~/page.html")
    assert sorted(path.name for path in (tmp_path / "home").glob("[op]*")) == ["out", "page.html"]


def test_the_print_out_names_no_annotation_that_the_report_finds_too_weak():
    rng = np.random.default_rng(0)
    scores, loadings = rng.normal(size=(1000, 2)), rng.normal(size=(20, 2))
    metadata = pd.DataFrame(scores * [1, 0.2] + rng.normal(size=(1000, 2)), columns=["clear", "faint"])
    data = scores @ loadings.T + rng.normal(size=(1000, 20))
    result = fc.check(fc.Model(scores, loadings), data, metadata=metadata)
    assert result.covariates.query("covariate == 'faint'")["q"].min() < 0.001
    assert "Factor1 follows clear" in str(result) and "follows faint" not in str(result)


def test_a_long_id_is_shortened_in_a_printed_note():
    note = Note("", "reading", f"Left out {';'.join(['sp|P04350|TBB4A_HUMAN'] * 50)!r}.")
    assert len(notes_text(notes_table([note]))) < 100


def test_the_curve_of_an_automatic_rank_is_among_the_tables(tmp_path):
    rng = np.random.default_rng(0)
    data = rng.normal(size=(40, 2)) @ rng.normal(size=(2, 20)) + rng.normal(0, 0.3, (40, 20))
    fc.check(fc.fit_factors(data, "auto"), data).save(tmp_path)
    assert {0, 1, 2} <= set(pd.read_csv(tmp_path / "tables" / "rank.csv")["rank"])

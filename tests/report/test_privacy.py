"""What a page and a folder give away."""

import html
import json
import re
import tempfile
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import factorcheck as fc
from factorcheck.checks.finding import Evidence, Finding
from factorcheck.cli import main
from factorcheck.plot.charts.ordered import _only, along_of
from factorcheck.report.bundle import vega_bundle
from factorcheck.report.privacy import anonymised
from factorcheck.study.redaction import Redactor, rare_features
from tests.report import studies


def readable(page):
    """The page with its stored data decoded."""
    stored = re.compile(r'(?<=application/json">).*?(?=</script>)', re.DOTALL)
    page = stored.sub(lambda found: json.dumps(studies.decoded(found[0])), page.replace(vega_bundle(), ""))
    return html.unescape(page)


def everything_in(folder):
    texts = (path.read_text(errors="replace") for path in folder.rglob("*") if path.is_file())
    return "\n".join(map(readable, texts))


def test_the_page_says_what_it_holds_and_quotes_no_remark(tmp_path):
    folder = studies.clinic().save(tmp_path)
    page = readable((folder / "report.html").read_text())
    holds = re.search('id="holds".*?</p>', page)[0]
    assert all(words in holds for words in ("sample ids", "scores", "residuals", "subtype", "age"))
    assert "PT-001" in page
    for remark in studies.REMARKS:
        assert remark[:12] not in page + (folder / "summary.json").read_text()


def test_a_chart_holds_only_the_columns_that_it_draws():
    stored = studies.embedded(studies.clinic().to_html(), "by_fitted-1")
    assert all(f'"{name}"' in json.dumps(stored["spec"]) for name in stored["columns"])
    assert "line" not in studies.embedded(studies.demo_check().to_html(), "error_track-2")["columns"]


def test_an_anonymised_folder_holds_nothing_of_a_sample(tmp_path):
    result = studies.clinic()
    assert any(finding.samples for finding in result.findings)
    assert result.notes["message"].str.contains("PT-").any()
    folder = result.save(tmp_path / "out", anonymise=True)
    text = everything_in(folder)
    for words in ("PT-", "luminal", "basal", *studies.REMARKS):
        assert words not in text
    assert all(words in text for words in ("anonymised", "planted", "SYM1", "subtype", "not named here"))
    page = (folder / "report.html").read_text()
    assert page == result.to_html(anonymise=True)
    assert not re.search(r'"field":\s*"sample"|"samples":\s*\[', readable(page))
    tables = {path.stem: pd.read_csv(path) for path in folder.glob("tables/*")}
    assert "loadings" not in tables
    assert not any("sample" in table for table in tables.values())
    assert tables["residual_features"]["n_observed"].min() >= 5
    assert any(finding.samples for finding in result.findings)


def test_full_and_anonymised_outputs_never_mix(tmp_path):
    result = studies.fitted_matrices()
    result.save(tmp_path)
    with pytest.raises(fc.InputError, match="another folder"):
        result.save(tmp_path, anonymise=True)
    with pytest.raises(fc.InputError, match="cannot be anonymised"):
        result.save(tmp_path / "new", anonymise=True, tables={"mine": pd.DataFrame({"a": [1]})})


def test_messages_lose_ids_however_they_are_written():
    redact = Redactor(studies.clinic().variance.study)
    message = (
        "In 'rna', \"PT-001'x\", 'luminal' and 'gone' differ; see PT-002'x_counts.csv, loss=\"kl\", 'ENSG3'."
    )
    assert redact(message) == "In 'rna', … differ; see …_counts.csv, loss=\"kl\", 'ENSG3'."


@pytest.mark.parametrize("make", [studies.demo_check, studies.odd_names, *studies.AWKWARD])
def test_every_model_is_anonymised_or_too_small(make, tmp_path):
    result = make()
    samples = result.variance.study.samples.astype(str)
    if len(samples) < 5:
        with pytest.raises(fc.InputError, match="cannot be anonymised"):
            result.save(tmp_path / "out", anonymise=True)
        assert not list(tmp_path.iterdir())
        return
    text = everything_in(result.save(tmp_path, anonymise=True))
    assert not [name for name in samples if name.startswith("sample") and name in text]


def test_the_commands(tmp_path):
    model, data = studies.low_rank(
        {"a": 12}, samples=[f"PT-{k}" for k in range(40)], features=studies.gene_ids
    )
    model.save(tmp_path / "model.h5")
    data["a"].to_csv(tmp_path / "a.csv", index_label="sample")
    (tmp_path / "sets.gmt").write_text("first\t\tA\tB\tC\n")
    (tmp_path / "names.csv").write_text("id,symbol\nENSG0,A\nENSG1,B\nENSG2,C\n")
    options = ["--anonymise", f"--gene-sets={tmp_path}/sets.gmt", f"--feature-metadata={tmp_path}/names.csv"]
    path = str(tmp_path / "model.h5")
    for command, *rest in (["check", path], ["project", path], ["fit", "--method=factors", "--rank=2"]):
        assert main([command, *rest, str(tmp_path / "a.csv"), "-o", str(tmp_path / command), *options]) == 0
        assert "PT-" not in everything_in(tmp_path / command)
        assert (tmp_path / command / "tables/enrichment.csv").exists()
        assert not (tmp_path / command / "model.h5").exists()


def test_a_feature_that_few_samples_have_is_no_marker_and_has_no_values(tmp_path):
    rng = np.random.default_rng(0)
    scores, loadings = rng.normal(size=(60, 1)), rng.normal(size=(30, 1))
    loadings[:10] = 3
    loadings[4] = 30
    data = {
        view: pd.DataFrame(scores @ loadings.T + rng.normal(size=(60, 30))).add_prefix(view) for view in "ab"
    }
    data["a"] = data["a"].rename(columns={"a4": "seldom"})
    data["a"].iloc[3:, 4] = np.nan
    model = fc.Model(scores, dict.fromkeys("ab", loadings))
    result = fc.check(
        model, data, gene_sets={"set": list(data["a"].columns[:10])}, positions={"a": np.arange(30)}
    )
    assert "seldom" in set(result.markers["feature"])
    assert "seldom" in result.enrichment["leading_features"].iloc[0]
    assert "seldom" not in along_of(anonymised(result), "a").track.index
    assert "seldom" not in everything_in(result.save(tmp_path, anonymise=True))


@pytest.mark.parametrize("form", [np.array, sparse.csr_array])
def test_which_features_are_rare(form):
    columns = {
        "four counts": ([3, 1, 7, 2], 0, True),
        "five counts": ([3, 1, 7, 2, 1], 0, False),
        "gaps are no counts": ([3, np.nan, np.nan, np.nan, np.nan, np.nan], 0, True),
        "rare call": ([1], 0, True),
        "rare absence": ([0, 0], 1, True),
        "gain and loss": ([-1, 1], 0, True),
        "above a floor": ([2.5, 4], -3.3, True),
        "seldom observed": ([1, 2, 3, 4], np.nan, True),
        "observed in five": ([1, 2, 3, 4, 5], np.nan, False),
        "constant": ([], 0, False),
    }
    values = np.array([[*first, *[rest] * (20 - len(first))] for first, rest, _ in columns.values()]).T
    model = fc.Model(np.arange(20.0)[:, None], np.ones((len(columns), 1)))
    with fc.options(block_rows=3):
        found = rare_features(fc.decompose(model, form(values)).study.view("data"))
    assert dict(zip(columns, found, strict=True)) == {name: own[2] for name, own in columns.items()}


@pytest.mark.parametrize("options", [{}, {"transform": "clr", "top_features": 39}])
def test_a_count_that_few_samples_have_is_nowhere(options, tmp_path):
    rng = np.random.default_rng(0)
    means = np.exp(2 + rng.normal(size=(60, 2)) @ rng.normal(0, 0.5, (2, 40)))
    data = pd.DataFrame(rng.poisson(means)).add_prefix("common").rename(index="s{}".format)
    rare = ["seldom0", "seldom1", "seldom2"]
    data.columns = [*rare, *data.columns[3:]]
    data[rare] = 0
    data.loc[["s3", "s8"], rare] = 900
    model = fc.fit_factors(data, 2, **options)
    sets, places = {"set": list(data.columns[:6])}, np.arange(len(model.loadings["data"]))
    for check in (fc.check, fc.check_new):
        result = check(model, data, gene_sets=sets, positions=places)
        assert "seldom" in readable(result.to_html())
        folder = result.save(tmp_path / check.__name__, anonymise=True)
        assert "seldom" not in everything_in(folder)
        assert len(pd.read_csv(folder / "tables/residual_features.csv")) == len(places) - 3
        assert len(json.loads((folder / "summary.json").read_text())["views"]["data"]["worst_features"]) == 10


def test_findings_and_stretches_lose_their_rare_features(tmp_path):
    model, data = studies.low_rank({"a": 200}, 60, features=lambda size: [f"g{j}x" for j in range(size)])
    data["a"].iloc[:, 50:70] += 3 * np.random.default_rng(1).normal(size=(60, 1))
    data["a"].iloc[4:, 50] = 0
    result = fc.check(model, data, positions=np.arange(200))
    rare = data["a"].columns[50]
    bars = Evidence("Error", "feature", (rare, "g1x", f"{rare} to g69x", "g2x"), (9.0, 3.0, 2.0, 1.0), 3)
    found = Finding("feature_bias", "note", ("a",), (), (rare, "g1x"), (), 1, f"See {rare!r}, 'g1x'.", bars)
    result = replace(result, findings=[found, *result.findings])
    hidden = anonymised(result)
    first = hidden.findings[0]
    assert (first.features, first.message) == (("g1x",), "See …, 'g1x'.")
    assert first.evidence[2:5] == (("g1x", "… to g69x", "g2x"), (3.0, 2.0, 1.0), 2)
    whole = along_of(result, "a")
    stretch = whole.regions.head(1).assign(first_feature=rare, start=50, n_features=20)
    region = _only(replace(whole, regions=stretch), whole.track.index != rare).regions.iloc[0]
    assert list(region[["first_feature", "last_feature", "start", "end"]]) == ["g51x", "g69x", 51, 69]
    assert rare not in everything_in(result.save(tmp_path, anonymise=True))


def test_a_view_or_an_overlap_of_few_samples_is_not_shown():
    model, data = studies.low_rank({"a": 8, "b": 8}, samples=[f"s{k}" for k in range(40)])
    with pytest.raises(fc.InputError, match="View 'b' has 4 samples"):
        fc.check(model, data | {"b": data["b"][:4]}).to_html(anonymise=True)
    result = fc.check(model, {"a": data["a"][:22], "b": data["b"][18:]})
    assert 'id="cross_covariances' in result.to_html()
    assert 'id="cross_covariances' not in result.to_html(anonymise=True)


def test_the_commands_refuse_few_samples_and_leave_no_model(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    model, data = studies.low_rank({"a": 12}, samples=[f"s{k}" for k in range(40)], features=studies.gene_ids)
    model.save("model.h5")
    data["a"].to_csv("a.csv", index_label="sample")
    data["a"][:4].to_csv("few.csv", index_label="sample")
    (tmp_path / "sets.gmt").write_text("first\t\tA\tB\tC\n")
    before = set(tmp_path.iterdir())
    for command in ("check model.h5", "project model.h5", "fit", "compare a=model.h5 b=model.h5"):
        assert main(f"{command} few.csv --anonymise -o out".split()) == 2
        printed = capsys.readouterr()
        assert "has 4 samples" in printed.err
        assert not printed.out
    assert main(["fit", "a.csv", "--rank=2", "--gene-sets=sets.gmt", "--anonymise", "-o", "out"]) == 2
    assert "no id in common" in capsys.readouterr().err
    assert set(tmp_path.iterdir()) == before


def test_the_methods_count_one_sample():
    assert "(1 sample, 2 features)" in studies.one_sample().to_html()


def test_one_carrier_is_hidden_although_its_batch_was_centred():
    values = np.random.default_rng(0).normal(size=(60, 12))
    values[:, 0] = 7.31 * (np.arange(60) == 3)
    values[:30] -= values[:30].mean(axis=0)
    (view,) = fc.decompose(fc.fit_factors(values, 2), values).study.views.values()
    assert list(np.flatnonzero(rare_features(view))) == [0]

"""What a page and a folder give away."""

import html
import json
import re

import numpy as np
import pandas as pd
import pytest

import factorcheck as fc
from factorcheck.cli import main
from factorcheck.plot.charts.ordered import along_of
from factorcheck.report.bundle import vega_bundle
from factorcheck.report.privacy import anonymised
from factorcheck.study.redaction import Redactor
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
    result = studies.negative_shares()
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
def test_every_model_can_be_anonymised(make, tmp_path):
    result = make()
    samples = result.variance.study.samples.astype(str)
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
    hidden = anonymised(result)
    assert np.isnan(along_of(hidden, "a").track.loc["seldom", ["rmse", "bias"]].to_numpy(float)).all()
    assert "seldom" not in everything_in(
        fc.check(model, data, gene_sets={"set": list(data["a"].columns[:10])}).save(tmp_path, anonymise=True)
    )

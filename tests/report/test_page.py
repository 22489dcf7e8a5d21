"""What the page says, and how large it gets."""

import html
import json
import re

import numpy as np
import pytest
from scipy import sparse

import factorcheck as fc
from factorcheck.checks.kinds import KINDS
from factorcheck.plot.charts import CHARTS
from factorcheck.report import bundle, verdict
from factorcheck.report.prose import prose
from tests.report import studies


def text_of(page, start, stop):
    part = page[page.index(start) :]
    return " ".join(html.unescape(re.sub("<[^>]*>", "", "<" + part[: part.index(stop)])).split())


def without_libraries(page):
    return page.replace(bundle.vega_bundle(), "")


@pytest.fixture(scope="module")
def page():
    return without_libraries(studies.demo_check().to_html())


def test_sections_come_in_order_and_each_has_help(page):
    sections = re.findall(r'<section id="(\w+)">(.*?)</section>', page, re.DOTALL)
    later = ["sharing", "samples", "residuals", "associations", "inputs", "methods"]
    assert [name for name, _ in sections] == ["findings", "factors", "variation", *later]
    assert [name for name, body in sections if '<details class="fold">' in body] == later
    assert all(re.search(r"How to read this</summary>\s*<p>", body) for _, body in sections)
    assert '<meta name="generator" content="factorcheck ' in page[:1000]


def test_links_lead_somewhere(page):
    ids = re.findall(r' id="([^"]+)"', page)
    assert len(ids) == len(set(ids))
    assert set(re.findall(r'href="#([^"]+)"', page)) <= set(ids)
    assert re.findall(r'class="evidence" href="#([^"]+)"', page)[:3] == [
        "error_map",
        "sample_errors-3",
        "track-2",
    ]


def test_every_kind_of_finding_has_its_evidence(page):
    assert set(verdict.KINDS) == set(KINDS)
    result, _, stability = studies.refitted()
    page += without_libraries(result.to_html(stability=stability))
    for kind in verdict.KINDS.values():
        assert re.search(f' id="{kind.chart}(-2)?"', page)
        section = CHARTS[kind.chart].section if kind.chart in CHARTS else "inputs"
        assert re.search(
            f'<section id="{section}">((?!</section>).)* id="{kind.chart}(-2)?"', page, re.DOTALL
        )


def test_the_summary_has_the_known_answer():
    summary = text_of(studies.one_factor().to_html(), 'id="summary"', "</p>")
    assert summary.startswith(
        "A model of 1 factor was checked against 3 samples of 1 feature. It explains 95.2% of the variance."
    )
    assert 'id="sharing"' not in studies.one_factor().to_html()


def test_methods_name_what_was_done():
    methods = text_of(studies.wrong_scale_and_link().to_html(), 'class="card methods"', "</p>")
    for words in (
        f"factorcheck {fc.__version__}",
        "seed 0",
        "Bernoulli for binary",
        "Shapley",
        "in two views",
    ):
        assert words in methods
    assert "after correction" in studies.outlier_term_and_repeated_features().to_html()


@pytest.mark.parametrize("make", studies.AWKWARD)
def test_awkward_models_get_a_page_without_empty_charts(make):
    page = without_libraries(make().to_html())
    charts = re.findall(r'<figure.*?application/json">(.*?)</script>', page, re.DOTALL)
    assert charts
    assert all(all(own["columns"].values()) for own in map(json.loads, charts) if "columns" in own)
    assert not re.search(r"\(not drawn\)\. *</p>|\bnan\b", page)


def test_each_percentage_of_counts_says_what_it_is_a_part_of(tmp_path):
    result = studies.counts()
    page, own = (result.save(tmp_path) / "report.html").read_text(), result.variance.views.iloc[0]
    summary = text_of(page, 'id="summary"', "</p>")
    assert f"{own['explained_beyond_depth']:.1%} of the deviance beyond depth, its covariates" in summary
    known = text_of(page, 'id="known"', "</table>")
    assert f"depth alone{own['depth_explained']:.1%}whole deviance" in known
    assert all(term in known for term in ("batches", "dose"))
    methods = text_of(page, 'class="card methods"', "</p>")
    assert all(words in methods for words in ("beyond depth", "size factor", "dose as covariates"))
    view = json.loads((tmp_path / "summary.json").read_text())["views"]["data"]
    assert (view["headline"]["of"], list(view["known"])) == ("deviance beyond depth", ["depth", "dose"])
    assert view["deviance_explained"] == own["deviance_explained"] > view["headline"]["explained"]


def test_messages_are_plain_words_and_links(page):
    assert "`" not in re.sub("<script.*?</script>", "", page, flags=re.DOTALL)
    message = "'a`<b>`' and 'D_1': see `residuals.structure`, `variance.agreement` and `loss`."
    assert prose(message, {"structure-2"}, 2, {"'D_1'": "'aspirin'"}) == (
        "&#39;a`&lt;b&gt;`&#39; and &#39;aspirin&#39;: see "
        '<a href="#structure-2">the chart of leftover structure</a>, the agreement between views and '
        "<code>loss</code>."
    )


def test_the_summary_points_to_peaks_of_error():
    model, data = studies.low_rank({"a": 80})
    data["a"].iloc[:, 30:42] += 5 * np.random.default_rng(1).standard_normal((40, 12))
    page = fc.check(model, data, positions={"a": range(80)}).to_html()
    assert 'The error along a has <a href="#error_track-1">1 peak</a>.' in page


def test_names_are_never_markup():
    page = without_libraries(studies.odd_names().to_html())
    assert "<b>" not in page
    assert "<!--" not in page
    assert "&lt;/script&gt;&lt;b&gt;" in page


def test_many_views_and_factors_with_long_names_stay_under_3_mb():
    def names(size):
        return [f"{number}{'<🧬' * 100}{number}" for number in range(size)]

    sizes = dict.fromkeys(names(13), 56)
    model, data = studies.low_rank(sizes, 120, 55, samples=names(120), features=names, factors=names(55))
    page = fc.check(model, data).to_html()
    assert len(page.encode()) < 3_000_000
    for words in ("The first 12 of 13 views", "The 50 largest of 55 factors", "of the 13 views have charts"):
        assert words in page


def test_a_long_study_is_thinned_and_keeps_its_worst_sample():
    rng = np.random.default_rng(0)
    x = rng.poisson(1.0, (20_000, 12))
    x[12_345] = 40 * (np.arange(12) % 2)
    page = fc.check(fc.Model(np.ones((20_000, 1)), np.ones((12, 1))), sparse.csr_array(x)).to_html()
    assert len(page.encode()) < 3_000_000
    for words in (
        "Thinned to 800 of 20,000",
        "Binned: a column shows the worst",
        "tables/residual_samples.csv",
    ):
        assert words in page
    for anchor in ("sample_errors-1", "error_map", "sample_table"):
        assert re.search(r"\b12345\b", json.dumps(studies.embedded(page, anchor)))


def test_the_libraries_are_bundled_once_even_without_a_cache(tmp_path, monkeypatch):
    made = []
    monkeypatch.setattr(bundle.vl_convert, "javascript_bundle", lambda: made.append(1) or "µ = 1")
    monkeypatch.setattr(bundle.platformdirs, "user_cache_path", lambda name: tmp_path / "cache")
    assert [bundle.vega_bundle.__wrapped__() for _ in range(2)] == ["µ = 1"] * 2
    assert len(made) == 1
    (tmp_path / "file").touch()
    monkeypatch.setattr(bundle.platformdirs, "user_cache_path", lambda name: tmp_path / "file" / "cache")
    assert bundle.vega_bundle.__wrapped__() == "µ = 1"


def test_ids_without_a_partner_are_not_offered_for_looking_up():
    model, data = studies.low_rank({"a": 8}, samples=[f"s{k}" for k in range(40)])
    result = fc.check(model, {"a": data["a"].rename({f"s{k}": f"t{k}" for k in range(10)})})
    assert next(finding for finding in result.findings if finding.kind == "unmatched_ids").samples
    assert next(card for card in verdict.cards(result, ()) if card.kind == "unmatched_ids").names == {}


def test_a_factors_line_names_each_view_and_each_drug_once(shared_data):
    folder = shared_data / "real/cll"
    result = fc.check(
        shared_data / "models/mofapy2_c_bernoulli/model.hdf5",
        metadata=folder / "samples.csv",
        feature_metadata=folder / "drug_names.csv",
    )
    line = text_of(result.to_html(), 'id="factor-1"', "</summary>")
    assert (line.count("dasatinib"), "IGHV, " in line or ", IGHV" in line) == (1, True)
    assert "follows IGHV (highest where it is" in line


def test_the_page_says_that_samples_are_new_and_values_logged():
    values = np.random.default_rng(0).lognormal(5, 2, (60, 12))
    page = fc.check_new(fc.fit_factors(values[:40], 2, transform="log"), values[40:]).to_html()
    assert all(words in text_of(page, 'id="summary"', "</p>") for words in ("20 new samples", "log scale"))
    assert "loadings held fixed" in page
    assert "factors were estimated from the same data" not in page


def test_methods_name_the_choice_of_features_and_the_consensus():
    rng = np.random.default_rng(0)
    counts = rng.poisson(rng.gamma(1, 2, (40, 2)) @ rng.gamma(1, 2, (2, 30)))
    model = fc.fit_nmf(counts, 2, loss="kl", top_features=20, consensus=3)
    methods = text_of(fc.check(model, counts).to_html(), 'class="card methods"', "</p>")
    assert "the 20 of 30 features with the most deviance" in methods and "consensus of 3 starts" in methods

"""The numbers that charts draw, and the charts as Altair objects."""

import inspect
from dataclasses import replace
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest

import factorcheck as fc
from tests.report import studies


def argument_for(name):
    result, rank, stability = studies.refitted()
    return {"rank_curve": rank, "stability": stability, "sharing_against_chance": stability}.get(name, result)


@pytest.mark.parametrize("name", [name for name in fc.plot.__all__ if name != "panels"])
def test_every_chart_is_valid_and_keeps_names_out_of_scripts(name):
    plot, given = getattr(fc.plot, name), argument_for(name)
    given = studies.odd_names() if isinstance(given, fc.Check) and name != "convergence" else given
    view = {"view": "</script><b>"} if "view" in inspect.signature(plot).parameters else {}
    chart = plot(given, **view)
    assert "<" not in chart.to_json()
    assert (
        name in ("outlier_correction", "quantiles", "support", "enrichment")
        or len(chart.layer) > 1
        or chart.layer[0].mark != "point"
    )


def test_shares_and_their_totals():
    result = studies.negative_shares()
    shares = fc.plot.factor_shares(result.variance).data.set_index("factor")["value"]
    assert shares.to_dict() == pytest.approx(
        {"Factor1": 1 / 2, "Factor2": -7 / 64, "offset": -29 / 64, "explained": -1 / 16}
    )
    bars = fc.plot.explained(result).data.set_index("part")
    assert bars["value"].to_dict() == pytest.approx(
        {"factors": 25 / 64, "offset": -29 / 64, "unexplained": 17 / 16}
    )
    np.testing.assert_allclose(bars["end"], [25 / 64, -29 / 64, 93 / 64])


def test_the_steps_of_the_reconciliation_meet_their_totals():
    steps = fc.plot.reconciliation(studies.negative_shares(), "data").data
    totals = steps.index[steps["is_total"]]
    np.testing.assert_allclose(steps.loc[totals, "value"], [47 / 64, -1 / 16, 1])
    np.testing.assert_allclose(steps.loc[totals - 1, "end"], steps.loc[totals, "value"])


def test_factors_left_off_the_heat_map_are_summed():
    variance = fc.decompose(*studies.low_rank({"a": 70}, 80, 60))
    shares = fc.plot.factor_shares(variance).data.set_index("factor")["value"]
    assert "10 others" in shares
    assert shares.drop("explained").sum() == pytest.approx(variance.views.loc["a", "r2"])


@pytest.mark.parametrize("measure", ["energy_fraction", "r2_alone"])
def test_non_additive_measures_say_so(measure):
    assert (
        "non-additive"
        in fc.plot.factor_shares(studies.negative_shares(), measure).to_dict()["title"]["text"][0]
    )


def test_the_heat_map_holds_each_residual_under_its_own_names():
    residuals = studies.demo_check().residuals
    signed = residuals.matrix("protein")
    scaled = (signed / np.sqrt(np.square(signed).mean())).stack()
    cells = fc.plot.residual_map(residuals, "protein").data
    np.testing.assert_allclose(
        cells["value"], scaled[list(zip(cells["sample"], cells["feature"], strict=True))], atol=0.006
    )


@pytest.mark.parametrize("other", [None, "b"])
def test_pairs_from_a_subsample_are_the_exact_ones_when_it_holds_every_sample(other):
    model, data = studies.low_rank({"a": 9, "b": 7})
    data["a"].iloc[:6, 2] = data["b"].iloc[30:] = np.nan
    residuals = fc.inspect_residuals(model, data)
    exact = residuals.top_pairs("a", other, n=10)
    panels = residuals.source._panels
    for name, view in residuals.study.views.items():
        panels[name] = replace(residuals.source.panel(view), is_subsample=True)
    chart = fc.plot.cosine_pairs(residuals, "a", other)
    assert "From a random" in " ".join(chart.to_dict()["title"]["subtitle"])
    np.testing.assert_allclose(chart.data["value"], exact["cosine"], atol=1e-5)
    for name in ("feature", "other_feature"):
        assert list(chart.data[name]) == list(exact[name].astype(str))


def test_agreement_and_covariates_keep_their_labels():
    result = studies.demo_check()
    for cell in fc.plot.agreement(result).data.dropna().itertuples():
        assert (
            cell.value
            == result.variance.agreement.loc[(cell.factor, *cell.views.split(" · ")), "correlation"]
        )
    drawn = fc.plot.covariates(result).data.set_index(["quantity", "covariate"])["value"]
    for row in result.covariates.query("tested == 'factor' and covariate == 'subtype'").itertuples():
        assert drawn[row.name, "subtype (η²)"] == row.effect


def test_the_track_shades_the_planted_region():
    planted = next(fault for fault in studies.demo_study().planted if fault.kind == "ordered_region")
    chart = fc.plot.track(studies.demo_check(), "methylation")
    (region,) = chart.to_dict()["layer"][0]["data"]["values"]
    assert set(chart.data.query(f"{region['start']} < place < {region['end']}")["feature"]) == set(
        planted.features
    )


def test_the_error_track_shades_a_noisy_stretch():
    model, data = studies.low_rank({"a": 80})
    data["a"].iloc[:, 30:42] += 5 * np.random.default_rng(1).standard_normal((40, 12))
    residuals = fc.inspect_residuals(model, data)
    chart = fc.plot.error_track(residuals)
    assert chart.to_dict()["layer"][0]["data"]["values"] == [{"start": 29.5, "end": 41.5}]
    np.testing.assert_allclose(chart.data["value"], residuals.features["rmse"])


def test_absent_samples_are_not_counted_as_fitted_where_the_loss_lies():
    model, data = studies.low_rank({"a": 8, "b": 8}, samples=[f"s{k}" for k in range(40)])
    data["b"] = data["b"].iloc[:20]
    curve = fc.plot.divergence(fc.inspect_residuals(model, data), "b").data.query("of == 'samples'")
    assert curve["worst"].max() == 20
    assert (curve["loss"].iloc[:-1] < 1).all()


def test_what_findings_name_is_marked_and_in_the_heat_map():
    result = studies.clinic()
    noisy = next(own for own in result.findings if own.kind == "sample_concentration")
    biased = next(own for own in result.findings if own.kind == "feature_bias")
    points = fc.plot.sample_errors(result, "protein").data
    assert set(points.loc[points["is_named"], "sample"]) == set(noisy.samples)
    for view, names, (axis, place, layer) in (
        ("protein", noisy.samples, ("sample", "column", 2)),
        ("rna", [name.replace("ENSG", "SYM") for name in biased.features], ("feature", "row", 1)),
    ):
        chart = fc.plot.residual_map(result, view)
        pointed = [own[place] for own in chart.to_dict()["layer"][layer]["data"]["values"]]
        assert set(names) <= set(chart.data.loc[chart.data[place].isin(pointed), axis])
    drawn = fc.plot.evidence(result, result.findings.index(noisy) + 1).data
    assert tuple(drawn["value"]) == noisy.evidence.values


def test_a_named_sample_outside_the_subsample_joins_the_heat_map(monkeypatch):
    result = studies.clinic()
    whole = fc.plot.residual_map(result, "protein").data.set_index(["feature", "sample"])["value"]
    source, view = result.residuals.source, result.variance.study.view("protein")
    panel = source.panel(view)
    cut = replace(panel, rows=panel.rows[1:], values=panel.values[1:], is_subsample=True)
    monkeypatch.setitem(source._panels, "protein", cut)
    drawn = fc.plot.residual_map(result, "protein").data.set_index(["feature", "sample"])["value"]
    first = result.variance.study.samples[0]
    pairs = pd.concat([own.xs(first, level="sample") for own in (drawn, whole)], axis=1).dropna()
    assert len(pairs) > 10
    np.testing.assert_allclose(pairs.iloc[:, 0], pairs.iloc[:, 1], rtol=0.2, atol=0.02)


def test_samples_by_factor_annotation_and_map():
    result = studies.clinic()
    study = result.variance.study
    scores, metadata = study.model.scores, study.data.metadata
    points = fc.plot.score_scatter(result, "Factor3", "Factor2", color="age").data.set_index("sample")
    np.testing.assert_array_equal(points[["x", "y"]], scores.loc[points.index, ["Factor3", "Factor2"]])
    np.testing.assert_array_equal(points["colour"], metadata.loc[points.index, "age"])
    points = fc.plot.score_scatter(result, "X_umap", color="excess", view="protein").data.set_index("sample")
    np.testing.assert_array_equal(points[["x", "y"]], study.data.embeddings["X_umap"].loc[points.index])
    np.testing.assert_array_equal(
        points["colour"], result.residuals.samples.loc["protein", "excess"][points.index]
    )
    chart = fc.plot.scores_by(result, "subtype").to_dict()
    assert chart["title"]["text"] == ["Factor1 by subtype"]
    medians = scores["Factor1"].groupby(metadata["subtype"]).median()[["basal", "luminal"]]
    assert [box["median"] for box in chart["layer"][1]["data"]["values"][:2]] == pytest.approx(list(medians))
    with pytest.raises(fc.InputError, match=r"'sex'.*'subtype'"):
        fc.plot.scores_by(result, "sex")
    with pytest.raises(fc.InputError, match="holds categories"):
        fc.plot.score_scatter(result, "subtype")


def test_a_factors_markers_rise_along_its_map_and_its_set_is_drawn():
    result = studies.clinic()
    cells = fc.plot.factor_map(result, "Factor1", "rna", n=10).data
    assert set(cells["feature"]) == set(result.markers.query("view == 'rna'")["name"].head(10))
    assert cells["value"].corr(cells["column"]) > 0.7
    drawn = fc.plot.enrichment(result).data.set_index(["set", "factor"])["value"]
    assert drawn["planted", "Factor1"] == result.enrichment["effect"].iloc[0]


def test_shares_of_counts_are_beyond_depth_and_add_up_with_the_covariates():
    result = studies.counts()
    shares = fc.plot.factor_shares(result)
    cells = shares.data.set_index("factor")["value"]
    assert "deviance beyond depth" in " ".join(shares.to_dict()["title"]["subtitle"])
    assert cells["explained"] == result.variance.views["explained_beyond_depth"].item()
    assert cells["dose (known)"] > 0.05
    assert cells.drop("explained").sum() == pytest.approx(cells["explained"])
    for chart in (fc.plot.explained(result), fc.plot.groups(result)):
        np.testing.assert_allclose(chart.data.groupby("name", observed=True)["value"].sum(), 1, atol=1e-3)
    quantiles = fc.plot.quantiles(result).data.query("abs(normal) < 2.5")
    np.testing.assert_allclose(quantiles["residual"], quantiles["normal"], atol=0.15)


def test_the_strongest_covariates_of_a_wide_table_are_drawn(shared_data):
    folder = shared_data / "real/kostic"
    data = fc.read_data({"mtb": folder / "mtb.tsv.gz"}, metadata=folder / "metadata.tsv.gz")
    drawn = fc.plot.covariates(fc.check(fc.fit_factors(data, 5), data)).data
    assert "Age (rho)" in set(drawn["covariate"])


def test_the_support_of_a_consensus():
    model = fc.fit_nmf(np.random.default_rng(0).gamma(1, size=(30, 12)), 2, loss="squared", consensus=3)
    assert list(fc.plot.support(model).data["value"]) == list(model.support)


def test_charts_save_without_a_browser(tmp_path):
    chart = fc.plot.reconciliation(studies.odd_names())
    for suffix in ("svg", "png", "pdf", "html"):
        chart.save(tmp_path / f"chart.{suffix}")
    texts = list(ElementTree.parse(tmp_path / "chart.svg").getroot().itertext())
    assert {"</script><b>: from energies to R²", "constructor: from energies to R²"} <= set(texts)
    assert (tmp_path / "chart.png").read_bytes().startswith(b"\x89PNG")
    assert (tmp_path / "chart.pdf").read_bytes().startswith(b"%PDF")
    assert "<b>" not in (tmp_path / "chart.html").read_text()


def test_names_survive_in_a_saved_chart_and_a_notebook(tmp_path):
    chart = fc.plot.score_correlation(studies.odd_names()).properties(width=400)
    chart.save(tmp_path / "chart.svg")
    assert set(studies.ODD_NAMES[:6]) <= set(ElementTree.parse(tmp_path / "chart.svg").getroot().itertext())
    assert "<b>" not in chart._repr_mimebundle_()["text/html"]


def test_panels_join_charts_and_leave_them_unchanged(tmp_path):
    result = studies.negative_shares()
    charts = fc.plot.explained(result), fc.plot.residual_map(result)
    before = [chart.to_dict() for chart in charts]
    fc.plot.panels(*charts).save(tmp_path / "both.svg")
    texts = set(ElementTree.parse(tmp_path / "both.svg").getroot().itertext())
    assert {"unexplained", "Clustered residuals"} <= texts
    assert [chart.to_dict() for chart in charts] == before


def test_a_chart_with_nothing_to_draw_says_why():
    chart = fc.plot.explained(studies.nothing_to_explain())
    assert "no variation to explain" in " ".join(chart.to_dict()["title"]["subtitle"])


def test_wrong_arguments_are_named():
    result = studies.negative_shares()
    for call, words in (
        (lambda: fc.plot.by_fitted(result.variance, "data"), "inspect_residuals, not a Variance"),
        (lambda: fc.plot.explained(result.residuals), "decompose, not a Residuals"),
        (lambda: fc.plot.structure(result, "rna"), "Unknown view 'rna'"),
        (lambda: fc.plot.top_loadings(result, "data", "Factor9"), "Factor9"),
        (lambda: fc.plot.factor_shares(result, "size"), "Unknown measure"),
        (lambda: fc.plot.rank_curve(result), "choose_rank, not a Check"),
    ):
        with pytest.raises(fc.InputError, match=words):
            call()

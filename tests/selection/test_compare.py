import json

import anndata
import numpy as np
import pandas as pd
import pytest

import factorcheck as fc
from factorcheck.cli import main


@pytest.fixture(scope="module")
def truth():
    """Data, and a function that makes the least-squares model on some of four orthogonal scores."""
    rng = np.random.default_rng(0)
    draws = rng.normal(size=(40, 4))
    scores = pd.DataFrame(
        np.linalg.qr(draws - draws.mean(axis=0))[0], [f"s{i}" for i in range(40)], [*"abcd"]
    )
    data = {
        name: (scores @ rng.normal(0, 9, (4, p)) + rng.normal(5, 1, (40, p))).add_prefix("f")
        for name, p in (("rna", 30), ("protein", 12))
    }

    def model(factors, sign=1):
        own = scores[[*factors]] * sign
        loadings = {name: x.T @ own for name, x in data.items()}
        return fc.Model(own, loadings, intercepts={name: x.mean() for name, x in data.items()})

    return data, model


def r2(model, data):
    return fc.decompose(model, data).views["r2"]


def test_matches_and_what_only_one_model_captures(truth):
    data, model = truth
    result = fc.compare({"one": model("abc"), "two": model("dba", -1)}, data)
    pairs = result.matches.query("matched")
    assert sorted(zip(pairs["factor"], pairs["other_factor"], strict=True)) == [("a", "a"), ("b", "b")]
    assert list(pairs["correlation"]) == pytest.approx([-1, -1])
    one = result.views.xs("one", level="model")
    assert list(one["r2"]) == pytest.approx(list(r2(model("abc"), data)))
    assert list(one["unique_share"]) == pytest.approx(list(r2(model("abcd"), data) - r2(model("abd"), data)))
    by_factor = result.factors.loc["one"].loc["rna", "unique_share"]
    assert list(by_factor) == pytest.approx([0, 0, one.loc["rna", "unique_share"]], abs=1e-12)
    assert "only here" in repr(result)


def test_a_rotation_captures_nothing_new(truth):
    data, model = truth
    plain, turn = model("abc"), np.random.default_rng(0).normal(size=(3, 3))
    loadings = {name: own @ np.linalg.inv(turn).T for name, own in plain.loadings.items()}
    result = fc.compare([plain, fc.Model(plain.scores @ turn, loadings, intercepts=plain.intercepts)], data)
    assert result.views["unique_share"].abs().max() < 1e-12


def test_only_common_entries_count_whatever_their_order_and_spelling(truth):
    data, model = truth
    full = model("abc")
    part = fc.Model(
        full.scores.iloc[:9:-1].rename(index=str.upper),
        {"RNA": full.loadings["rna"].iloc[:4:-1]},
        intercepts={"RNA": full.intercepts["rna"].iloc[:4:-1]},
    )
    gappy = data | {"rna": data["rna"].mask(data["rna"] > 9)}
    result = fc.compare({"full": full, "part": part}, gappy)
    expected = r2(full, {"rna": gappy["rna"].iloc[10:, 5:]})["rna"]
    assert result.views["r2"].to_dict() == pytest.approx(
        {("rna", "full"): expected, ("rna", "part"): expected}
    )
    assert list(result.matches["correlation"]) == pytest.approx([1, 1, 1])
    assert result.notes["message"].str.contains("30 samples and 25 features").any()


def test_models_of_other_shapes(truth):
    data, model = truth
    plain = model("ab")
    fitted = fc.Model.from_fitted(
        shared={name: model("a").fitted(name) for name in data},
        specific={name: model("c").fitted(name) - x.mean() for name, x in data.items()},
    )
    separate = fc.Model(dict.fromkeys(data, plain.scores), plain.loadings, intercepts=plain.intercepts)
    result = fc.compare({"plain": plain, "fitted": fitted, "separate": separate}, data)
    assert list(result.factors.loc["fitted"].loc["rna", "unique_share"]) == pytest.approx(
        [0, r2(model("c"), data)["rna"]], abs=1e-9
    )
    assert set(result.matches["other"]) == {"separate"}
    assert result.matches["matched"].all()


def test_models_with_groups_get_the_same_denominator(truth):
    data, model = truth
    grouped = fc.fit_factors(data, 2, groups=pd.Series(np.arange(40) % 2, index=data["rna"].index))
    result = fc.compare({"plain": model("ab"), "grouped": grouped}, data)
    x = data["rna"]
    expected = 1 - ((x - grouped.fitted("rna")) ** 2).sum().sum() / ((x - x.mean()) ** 2).sum().sum()
    assert result.views.loc[("rna", "grouped"), "r2"] == pytest.approx(expected)


def test_arrays_links_and_markup():
    rng = np.random.default_rng(0)
    z, w = rng.normal(size=(30, 1)), rng.normal(size=(8, 1))
    x = (z @ w.T > 0) * 1.0
    result = fc.compare({"<b>": fc.Model(z, w, loss="bernoulli"), "far": fc.Model(z, w * 50)}, x)
    assert list(result.views["unique_share"].isna()) == [True, False]
    assert "worse than the feature means" in repr(result)
    assert "<b>" not in result._repr_html_()


def test_bad_input(truth):
    data, model = truth
    one = model("a")
    strangers = fc.Model(one.scores.rename(index="x{}".format), one.loadings)
    apart = [fc.Model(one.scores, {name: one.loadings[name]}) for name in data]
    for models, words in [
        (one, "two models"),
        ([one], "two models"),
        ([one, "model.h5"], "read_model"),
        ({"a": one, "b": strangers}, "Model 'b'"),
        (apart, "no data in common"),
    ]:
        with pytest.raises(fc.InputError, match=words):
            fc.compare(models, data)


def test_the_command(truth, tmp_path, capsys, monkeypatch):
    data, model = truth
    monkeypatch.chdir(tmp_path)
    for name in ("ab", "bc"):
        (tmp_path / name).mkdir()
        model(name).save(tmp_path / name / "model.h5")
    for name, x in data.items():
        x.to_csv(f"{name}.csv")
    assert main(["compare", "ab/model.h5", "bc/model.h5", "rna=rna.csv", "protein.csv", "-o", "out"]) == 0
    printed = capsys.readouterr().out
    assert main(["compare", "ab=ab/model.h5", "bc=bc/model.h5", "--data", "rna.csv", "protein.csv"]) == 0
    assert printed.startswith(capsys.readouterr().out.split("Note")[0])
    first = json.loads((tmp_path / "out" / "summary.json").read_text())["views"][0]
    assert (first["model"], first["r2"]) == ("ab", pytest.approx(r2(model("ab"), data)["rna"]))
    assert len(pd.read_csv("out/tables/matches.csv")) == 2
    assert "Paired factors" in (tmp_path / "out" / "report.html").read_text()
    assert main(["compare", "ab/model.h5"]) == main(["compare", "ab/model.h5", "bc/model.h5"]) == 2


def test_models_on_different_scales_get_only_what_holds_across_them(shared_data):
    folder = shared_data / "models" / "cnmf"
    cnmf, counts = fc.read_model(folder / "pbmc", solution=4), fc.read_data(folder / "counts.h5ad")
    models = {"cnmf": cnmf, "own": fc.fit_nmf(counts, 4, loss="kl")}
    result, fitted = fc.compare(models, counts), counts.to_frame()[cnmf.loadings["data"].index]
    views, alone = result.views.droplevel("view"), fc.decompose(models["own"], fitted).views.iloc[0]
    assert views.loc["own", "n_features"] == alone["n_features"]
    for column in ("r2", "explained_beyond_depth"):
        assert 0 < views.loc["own", column] == pytest.approx(alone[column])
    assert views["scale"].nunique() == 2
    assert views["unique_share"].isna().all()
    assert "cannot be ranked" in " ".join(repr(result).split())
    assert result.matches["matched"].sum() >= 3
    with pytest.raises(fc.InputError, match="raw counts"):
        fc.compare(models)


def test_each_model_reads_its_own_layer(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rng = np.random.default_rng(0)
    counts = rng.poisson(rng.gamma(1, 2, (60, 2)) @ rng.gamma(1, 2, (2, 40))).astype(float)
    cells = anndata.AnnData(np.log1p(counts), layers={"counts": counts})
    cells.write_h5ad("cells.h5ad")
    models = {"logs": fc.fit_factors(cells, 2), "counts": fc.fit_nmf(cells, 2, layer="counts", loss="kl")}
    alone = {name: fc.decompose(model, cells).views["r2"].item() for name, model in models.items()}
    for names in (["logs", "counts"], ["counts", "logs"]):
        result = fc.compare({name: models[name] for name in names}, cells)
        assert result.views["r2"].droplevel("view").to_dict() == pytest.approx(alone)
        assert result.views["unique_share"].isna().all() and "the layer counts" in result.notes["message"][0]
    for name, model in models.items():
        model.save(f"{name}.h5")
    assert main(["compare", "logs.h5", "counts.h5", "--data", "cells.h5ad", "-o", "out"]) == 0
    assert pd.read_csv("out/tables/views.csv", index_col="model")["r2"].to_dict() == pytest.approx(alone)
    with pytest.raises(fc.InputError, match="own transform or layer"):
        fc.compare(models | {"logs": models["logs"].with_details(data=fc.read_data(cells))})


def test_the_command_gives_no_model_the_data_that_another_transformed(shared_data, tmp_path, capsys):
    folder = shared_data / "models/cnmf"
    fc.read_model(folder / "pbmc", solution=4).save(tmp_path / "cnmf.h5")
    fc.fit_nmf(folder / "counts.h5ad", 2, loss="kl").save(tmp_path / "own.h5")
    assert main(["compare", str(tmp_path / "cnmf.h5"), str(tmp_path / "own.h5")]) == 2
    assert "own transform" in capsys.readouterr().err


def test_an_anonymised_comparison_names_no_sample(truth, tmp_path, monkeypatch):
    data, model = truth
    monkeypatch.chdir(tmp_path)
    for name in ("ab", "bc"):
        model(name).save(f"{name}.h5")
    data["rna"].rename(index={"s7": "patient-x"}).to_csv("rna.csv")
    for folder, options in (("full", []), ("shared", ["--anonymise"])):
        assert main(["compare", "ab.h5", "bc.h5", "rna.csv", "-o", folder, *options]) == 0
        text = "".join(path.read_text() for path in (tmp_path / folder).rglob("*.*"))
        assert ("patient-x" in text) == ("s7" in text) == (not options)


def test_a_count_model_is_judged_by_its_own_loss():
    """One overshoot of a large count costs little under the negative binomial, and all of the R²."""
    means = np.exp(np.linspace(0, 5, 30))[:, None] * np.ones(4)
    counts = np.round(means)
    means[-1] *= 4
    model = fc.Model(
        np.log(means[:, :1]), np.ones((4, 1)), loss="negative_binomial", link="log", dispersion=1
    )
    result = fc.compare([model, model], counts)
    assert (result.views["r2"] < 0).all() and (result.views["deviance_explained"] > 0.9).all()
    assert "warning" not in set(result.notes["level"])

"""Markers, gene sets and readable names."""

import anndata
import numpy as np
import pandas as pd
import pytest
from scipy import stats

import factorcheck as fc
from factorcheck.core.text import last_rank

GENES = pd.Index([f"g{j}" for j in range(300)])
SETS = {f"set{k}": list(GENES[20 * k : 20 * k + 20]) for k in range(15)}


def programmes(loss):
    """Three programmes of 20 genes each, beside ten housekeeping genes that are far larger in all."""
    rng = np.random.default_rng(0)
    scores = pd.DataFrame(rng.gamma(0.5, 2, (200, 3)) + 0.01).rename(index="s{}".format)
    loadings = pd.DataFrame(rng.uniform(0.2, 0.4, (300, 3)), GENES)
    loadings.iloc[:60] += 3 * np.eye(3).repeat(20, axis=0)
    loadings.iloc[-10:] = rng.uniform(40, 60, (10, 3))
    data = (scores @ loadings.T).transform(rng.poisson) + (0.1 if loss == "is" else 0)
    return fc.Model(scores, loadings, loss=loss, nonnegative=True), data


def signed(loss="squared", **options):
    """Factor k lowers set k. The last ten genes have larger loadings on all three."""
    rng = np.random.default_rng(1)
    scores = pd.DataFrame(rng.standard_normal((200, 3))).rename(index="s{}".format)
    loadings = pd.DataFrame(0.05 * rng.standard_normal((300, 3)), GENES)
    loadings.iloc[:60] -= (2.5 if loss == "bernoulli" else 1) * np.eye(3).repeat(20, axis=0)
    loadings.iloc[-10:] = 3 if loss == "bernoulli" else 1.05
    model = fc.Model(scores, loadings, intercepts=np.ones(300), loss=loss, **options)
    draw = {"squared": rng.normal, "bernoulli": lambda mean: rng.binomial(1, mean)}.get(loss, rng.poisson)
    return model, model.fitted().transform(draw)


@pytest.mark.parametrize(
    ("model", "data", "direction"),
    [
        *((*programmes(loss), "up") for loss in ("kl", "squared", "is")),
        (*signed(), "down"),
        (*signed("bernoulli"), "down"),
        (*signed("poisson", link="log"), "down"),
        (*signed("negative_binomial", link="log", dispersion=np.full(300, 0.01)), "down"),
    ],
)
def test_planted_genes_are_the_markers_and_the_first_set(model, data, direction):
    for given in (data, None):
        found = fc.markers(model, given, n=15)
        for k, (_, own) in enumerate(found.groupby("factor")):
            assert len(own) == 15
            assert set(own["feature"]) <= set(SETS[f"set{k}"])
            assert own["effect"].abs().is_monotonic_decreasing
        assert ((found["effect"] > 0) == (direction == "up")).all()
    tests = fc.enrich(model, data, SETS)
    first = tests[tests["direction"] == direction].groupby("factor").head(1)
    assert list(first["set"]) == ["set0", "set1", "set2"]
    assert (first["q"] < 1e-4).all()


def test_a_signed_effect_is_the_correlation_and_ignores_units():
    model, data = signed()
    found = fc.markers(model, data, n=20).query("factor == 'Factor1'").set_index("feature")["effect"]
    np.testing.assert_allclose(found, data[found.index].corrwith(model.scores["Factor1"]), atol=0.08)
    units = np.geomspace(1e-3, 1e3, 300)
    rescaled = fc.Model(model.scores / 7, model.loadings["data"].mul(7 * units, axis=0), intercepts=units)
    pd.testing.assert_frame_equal(fc.markers(rescaled, data * units), fc.markers(model, data), atol=1e-6)


def test_reference_signatures_have_markers():
    model, _ = programmes("kl")
    found = fc.markers(fc.Model(None, model.loadings, loss="kl", nonnegative=True), n=20)
    assert [set(own) for _, own in found.groupby("factor")["feature"]] == [
        set(SETS[f"set{k}"]) for k in range(3)
    ]


def test_one_set_against_the_plain_formula():
    rng = np.random.default_rng(2)
    scores, loadings = pd.DataFrame(rng.standard_normal((60, 1))), pd.DataFrame(rng.normal(size=300), GENES)
    noise = rng.standard_normal((60, 300))
    noise[:, :20] += rng.standard_normal((60, 1))
    model, data = fc.Model(scores, loadings), scores @ loadings.T + noise
    effects = fc.markers(model, data, n=300).set_index("feature")["effect"][GENES]
    normal = stats.norm.ppf((effects.rank() - 0.5) / 300)
    unit = stats.zscore(noise)
    contrast = unit[:, :20].mean(axis=1) - unit[:, 20:].mean(axis=1)
    inflation = np.square(contrast).mean() / unit.var(axis=1).mean() / (1 / 20 + 1 / 280)
    t = stats.ttest_ind(normal[:20], normal[20:]).statistic / np.sqrt(inflation)
    row = fc.enrich(model, data, {"only": [*GENES[:20], "g0", "not fitted"]}).iloc[0]
    assert inflation > 5
    assert (row["n_features"], row["direction"]) == (20, "up" if t > 0 else "down")
    assert row["p"] == pytest.approx(2 * stats.t.sf(abs(t), 58), rel=1e-4)
    assert row["leading_features"].split(", ") == list((np.sign(t) * effects[:20]).nlargest(5).index)


def test_sets_that_merely_move_together_are_not_found():
    ours, plain = [], []
    for rng in map(np.random.default_rng, range(8)):
        values = rng.standard_normal((150, 300)) + 0.5 * rng.standard_normal((150, 15)).repeat(20, axis=1)
        scores = rng.standard_normal((150, 10))
        loadings = pd.DataFrame(np.linalg.lstsq(scores, values)[0].T, GENES)
        ours += list(fc.enrich(fc.Model(scores, loadings), pd.DataFrame(values, columns=GENES), SETS)["p"])
        plain += [stats.ttest_ind(loadings.loc[own], loadings.drop(own)).pvalue for own in SETS.values()]
    assert np.mean(np.array(ours) < 0.05) <= 0.05
    assert np.mean(np.array(plain) < 0.05) > 0.2


def test_every_form_of_gene_sets_gives_the_same(tmp_path):
    model, data = signed()
    table = pd.Series(SETS).explode().rename_axis("set").reset_index(name="feature")
    table.to_csv(tmp_path / "sets.csv")
    lines = ["\t".join([name, "", *members, ""]) for name, members in SETS.items()]
    (tmp_path / "sets.gmt").write_bytes("\r\n".join(lines).encode("utf-8-sig"))
    forms = table, table.iloc[:, ::-1], table.set_index("set"), tmp_path / "sets.csv", tmp_path / "sets.gmt"
    for form in forms:
        pd.testing.assert_frame_equal(fc.enrich(model, data, form), fc.enrich(model, data, SETS))
    for wrong, words in (({"a": "g1"}, "must be a list"), ({}, "no features"), ({"a": ["g1"]}, "3 or more")):
        with pytest.raises(fc.InputError, match=words):
            fc.enrich(model, data, wrong)


def test_ids_are_matched_through_annotation():
    model, data = signed()
    sets = {name: [gene.upper() for gene in members] for name, members in SETS.items()}
    with pytest.raises(fc.InputError, match=r"no id in common.*'G0'.*'g0'"):
        fc.enrich(model, data, sets)
    symbols = pd.DataFrame({"symbol": GENES.str.upper()}, GENES)
    for found in (
        fc.enrich(model, data, sets, feature_metadata=symbols.iloc[::-1]),
        fc.enrich(model, anndata.AnnData(data, var=symbols), sets),
    ):
        np.testing.assert_allclose(found["p"], fc.enrich(model, data, SETS)["p"])
        assert found.attrs["notes"][0]["message"].startswith("300 of the 300 fitted features")
    with pytest.raises(fc.InputError, match=r"'xg0'.*'g0'"):
        fc.markers(model, feature_metadata=symbols.add_prefix("x", axis=0))


def test_a_genome_prefix_is_set_aside_and_species_stay_apart():
    model, data = signed()
    ids = ["GRCh38_" + gene for gene in GENES[:-1]] + ["mm10___g0"]
    prefixed = fc.Model(model.scores, model.loadings["data"].set_axis(ids), intercepts=np.ones(300))
    found = fc.enrich(prefixed, data.set_axis(ids, axis=1), SETS)
    expected = fc.enrich(model, data, SETS | {"set14": SETS["set14"][:-1]})
    np.testing.assert_allclose(found["p"], expected["p"])
    assert "299 of the 300" in found.attrs["notes"][0]["message"]


def test_a_view_that_no_set_matches_is_said_to_be_untested():
    model, data = signed()
    loadings = model.loadings["data"]
    model = fc.Model(model.scores, {"a": loadings, "b": loadings.add_prefix("x", axis=0)})
    result = fc.check(model, {"a": data, "b": data.add_prefix("x")}, gene_sets=SETS)
    note = result.notes.query("topic == 'gene_sets' and view == 'b'")["message"].item()
    assert all(words in note for words in ("No gene set was tested", "'xg0'", "'g0'", "feature_metadata"))
    assert "No gene set could be tested in 'b'" in repr(result)
    assert "Not tested in b" in result.to_html()


@pytest.mark.parametrize(("rank", "cut"), [(15, ""), (16, "15 of 16 factors")])
def test_leftovers_displace_no_factor_on_the_chart(rank, cut):
    names = [f"Factor{k}" for k in range(rank)] + [f"leftover {k}" for k in range(1, 6)]
    p = np.geomspace(1e-2, 1e-9, len(names))
    table = pd.DataFrame({"view": "a", "factor": names, "set": "s", "effect": 1.0, "p": p, "q": p})
    chart = fc.plot.enrichment(table).to_json()
    assert all(f'"{name}"' in chart for name in names[rank - 15 : rank])
    assert "3 of 5 leftover" in chart
    assert cut in chart if cut else "factors" not in chart


def test_a_check_tests_leftover_components_and_saves_the_tables(tmp_path):
    model, data = signed()
    data[SETS["set7"]] += np.random.default_rng(3).standard_normal((200, 1))
    result = fc.check(model, data, gene_sets=SETS)
    first = result.enrichment.query("factor == 'leftover 1'").iloc[0]
    assert (first["set"], first["q"] < 1e-4) == ("set7", True)
    pd.testing.assert_frame_equal(result.enrichment.iloc[:45], fc.enrich(model, data, SETS))
    tables = result.save(tmp_path) / "tables"
    pd.testing.assert_frame_equal(
        pd.read_csv(tables / "markers.csv"), fc.markers(model, data), check_dtype=False
    )
    np.testing.assert_allclose(pd.read_csv(tables / "scores.csv", index_col="sample"), model.scores)
    loadings = pd.read_csv(tables / "loadings.csv", index_col=["view", "feature"])
    np.testing.assert_allclose(loadings.loc["data"], model.loadings["data"])


@pytest.mark.parametrize(
    ("lineage", "name"),
    [
        ("d__Bacteria;p__Firmicutes_A;g__Blautia_A", "Blautia_A"),
        ("k__Bacteria; f__Lachnospiraceae; g__; s__", "Lachnospiraceae (unclassified)"),
        ("k__Bacteria; g__Prevotella; s__copri", "Prevotella copri"),
        ("k__Bacteria|s__Escherichia_coli", "Escherichia_coli"),
        ("a__b", "a__b"),
        ("P1__x;P2", "P1__x;P2"),
    ],
)
def test_taxa(lineage, name):
    assert last_rank(lineage) == name


def test_an_imported_model_names_its_drugs(shared_data):
    path, names = (
        shared_data / "models/mofapy2_c_bernoulli/model.hdf5",
        shared_data / "real/cll/drug_names.csv",
    )
    found = fc.markers(path, n=400, feature_metadata=names)
    assert set(found.query("feature == 'D_002_3'")["name"]) == {"ibrutinib_3"}
    mutations = found.query("view == 'mutations'")
    assert mutations["name"].iloc[0] == "IGHV"
    assert list(mutations["name"]) == list(mutations["feature"])  # BRAF is also a drug's target.


def test_blood_programmes_are_named_by_their_cell_types(shared_data):
    cells = anndata.read_h5ad(shared_data / "real/pbmc_facs/counts.h5ad")
    found = fc.markers(fc.fit_nmf(cells, 6, loss="kl"), cells, n=15).groupby("factor")["feature"].agg(list)
    for gene in ("CD79A", "GNLY", "S100A8", "CD3D"):
        (own,) = [genes for genes in found if gene in genes]
        assert not pd.Series(own).str.match(r"RP[LS]\d|MALAT1|B2M|ACTB").any()


def test_a_burst_among_the_fitted_cells_is_no_marker_in_new_ones(shared_data):
    cells = anndata.read_h5ad(shared_data / "real/kang/counts.h5ad")
    is_new = np.arange(cells.n_obs) % 5 == 0  # The four cells that are full of haemoglobin are fitted.
    model = fc.fit_nmf(cells[~is_new], 8)
    assert model.loadings["data"].loc["HBB"].max() > 5
    names = set(fc.markers(fc.project_model(model, cells[is_new]), n=10)["name"])
    assert "CD79A" in names and "HBB" not in names


def test_the_stimulation_factor_is_an_interferon_response(shared_data):
    cells = anndata.read_h5ad(shared_data / "real/kang/counts.h5ad")
    model = fc.fit_nmf(cells, 8, loss="kl")
    factor = model.scores.corrwith(cells.obs["condition"] != "ctrl").idxmax()
    tests = fc.enrich(model, cells, shared_data / "gene_sets/hallmark.v7.0.symbols.gmt")
    first = tests[tests["factor"] == factor].iloc[0]
    assert "INTERFERON" in first["set"]
    assert first["direction"] == "up"

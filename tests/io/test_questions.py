"""Columns and rows that stand apart, and the arguments that settle them."""

import re

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

import factorcheck as fc
from factorcheck.cli.inputs import DataOptions

RNG = np.random.default_rng(0)
GENES = [f"{RNG.choice(['ABC', 'KRT', 'ZNF', 'IL', 'CD'])}{at}{RNG.choice(['', 'A'])}" for at in range(50)]
X = pd.DataFrame(
    (RNG.normal(8, 2, 50) + RNG.normal(0, 0.5, (12, 50))).round(3), [f"S{at}" for at in range(12)], GENES
)
COUNTS = (2**X).round()


@pytest.fixture
def read(tmp_path):
    def read_frame(frame, samples_in="rows", **options):
        (frame if samples_in == "rows" else frame.T).rename_axis("id").to_csv(tmp_path / "table.csv")
        return fc.read_data(tmp_path / "table.csv", samples_in=samples_in, **options)

    return read_frame


FEATURES = {
    "OS_days": RNG.integers(30, 3000, 12),
    "total_counts": RNG.integers(10**6, 10**7, 12),
    "tumor_purity": RNG.uniform(0.2, 1, 12).round(2),
    "TMB": RNG.gamma(9, 200, 12).round(1),
    "ALL": X.sum(axis=1).round(3),
    "MSI": np.tile([0, 1], 6),
    "hypoxia_signature": RNG.normal(8, 1, 12).round(3),
}


@pytest.mark.parametrize("name", FEATURES)
@pytest.mark.parametrize("side", ["rows", "columns"])
@pytest.mark.parametrize("place", [0, 50])
def test_annotation_beside_features_is_questioned(read, name, side, place):
    table = X.copy()
    table.insert(place, name, FEATURES[name])
    with pytest.raises(fc.InputError, match=re.escape(f"drop=[{name!r}]")):
        read(table, side)
    data = read(table, side, drop=name)
    assert_frame_equal(data.to_frame(), X)
    assert list(data.metadata[name]) == list(FEATURES[name])
    assert_frame_equal(read(table, side, keep=[name]).to_frame(), table.astype(float))


def test_one_question_names_them_all_and_each_needs_an_answer(read):
    table = X.assign(**{name: FEATURES[name] for name in list(FEATURES)[:3]})
    with pytest.raises(fc.InputError, match=re.escape("drop=['OS_days', 'total_counts', 'tumor_purity']")):
        read(table)
    with pytest.raises(fc.InputError, match=re.escape("drop=['total_counts', 'tumor_purity']")):
        read(table, keep="OS_days")
    assert_frame_equal(read(table, drop="_").to_frame(), X)
    assert_frame_equal(read(table, keep=r"^[A-Z]+\d").to_frame(), X)


SAMPLES = {
    "size": np.arange(50) * 10**6 + 10**7,
    "everything": COUNTS.sum(),
    "treated": COUNTS.iloc[6:].mean().round(2),
    "shift": RNG.normal(0, 300, 50).round(),
    "Score": COUNTS.iloc[0] + 1,
    "tss": RNG.permutation(COUNTS.iloc[0]),
}


@pytest.mark.parametrize("name", SAMPLES)
@pytest.mark.parametrize("side", ["rows", "columns"])
def test_annotation_beside_samples_is_questioned_unless_the_sheet_decides(read, name, side):
    table = COUNTS.T.assign(**{name: SAMPLES[name]}).T
    with pytest.raises(fc.InputError, match=re.escape(f"drop=[{name!r}]")):
        read(table, side)
    for listed in (COUNTS, table):
        data = read(table, side, metadata=pd.DataFrame({"dose": 1}, listed.index))
        assert_frame_equal(data.to_frame(), listed)


@pytest.mark.parametrize("names", [["GC", "pos"], ["GC", "pos", "neg", "MZ"], ["Blank", "QC"]])
@pytest.mark.parametrize("n_samples", [4, 12])
def test_samples_with_the_names_of_annotation_are_kept(read, names, n_samples):
    table = COUNTS[:n_samples].rename(index=dict(zip(X.index, names, strict=False)))
    assert_frame_equal(read(table, "columns").to_frame(), table)


def test_positions_and_gc_content_are_not(read):
    annotation = pd.DataFrame({"chr": 1, "pos": np.arange(50) * 10**6 + 5, "GC": RNG.random(50)}, GENES)
    assert_frame_equal(read(annotation.join(COUNTS.T).T, "columns").to_frame(), COUNTS)


def test_annotation_that_is_numbered_like_the_samples_or_named_after_their_groups(read):
    counts = COUNTS.set_axis([f"{group}_{at}" for group in ("WT", "KO") for at in range(6)])
    extra = pd.DataFrame(RNG.normal(size=(50, 2)), GENES, ["PC_1", "PC_2"]).assign(
        WT=SAMPLES["size"], KO=0.5 + SAMPLES["size"]
    )
    with pytest.raises(fc.InputError, match=re.escape("drop=['PC_1', 'PC_2', 'WT', 'KO']")):
        read(pd.concat([counts, extra.T]), "columns")


def test_a_failed_or_absent_sample_is_left_to_the_findings(read):
    table = COUNTS.copy()
    table.iloc[0], table.iloc[-1] = np.nan, (table.iloc[-1] / 300).round()
    for side in ("rows", "columns"):
        assert_frame_equal(read(table, side).to_frame(), table)
    runs = table.set_axis([f"{name}.raw" for name in table.index[:-1]] + ["second try.raw"])
    assert_frame_equal(read(runs, "columns").to_frame(), runs)


@pytest.mark.parametrize(
    ("first", "second"),
    [("{}_count", "{}_fpkm"), ("{}", "{} %"), ("reads.{}", "vst.{}"), ("{}_a", "{}_b"), ("{}Count", "{}TPM")],
)
def test_a_second_quantity_is_questioned(read, first, second):
    counts = COUNTS.rename(index=first.format)
    table = pd.concat([counts, X.rename(index=second.format)])
    with pytest.raises(fc.InputError, match="several quantities") as question:
        read(table, "columns")
    patterns = re.findall(r"keep=r'(.*?)'", str(question.value))
    frames = [read(table, "columns", keep=own).to_frame() for own in patterns]
    assert sorted(frame.sum().sum() for frame in frames) == pytest.approx([X.sum().sum(), counts.sum().sum()])
    assert len(read(table, "columns", keep=".").samples) == 24


@pytest.mark.parametrize("conditions", [("tumour", "norm"), ("R1", "R2")])
def test_paired_samples_are_no_second_quantity(read, conditions):
    table = COUNTS.set_axis([f"P{at}_{own}" for own in conditions for at in range(6)])
    assert_frame_equal(read(table, "columns").to_frame(), table)


def test_sums_stacked_on_their_parts_are_questioned(read):
    parts = COUNTS.iloc[:, :4].set_axis(["A;a", "A;b", "B;c", "B;d"], axis=1)
    table = parts.assign(A=parts["A;a"] + parts["A;b"], B=parts["B;c"] + parts["B;d"])
    with pytest.raises(fc.InputError, match="sums of one another") as question:
        read(table, "columns")
    deepest = re.findall(r"keep=r'(.*?)'", str(question.value))[-1]
    assert_frame_equal(read(table, "columns", keep=deepest).to_frame(), parts)
    # A protein group that lists another protein is not its sum.
    assert read(table.assign(A=COUNTS.iloc[:, 5], B=1), "columns").to_frame().shape == (12, 6)


def test_a_row_of_text_is_named_as_the_cause(read):
    table = X.assign(outcome="alive")
    with pytest.raises(fc.InputError, match=r"on line 52.*If the row is annotation, pass drop='outcome'"):
        read(table, "columns")
    assert list(read(table, "columns", drop="outcome").metadata["outcome"]) == ["alive"] * 12


def test_id_column(read):
    table = X.assign(tube=[f"{at:03}" for at in range(12)])
    assert list(read(table, id_column="tube").samples) == list(table["tube"])
    assert list(fc.read_data(table, id_column="tube").samples) == list(table["tube"])


def test_keep_and_drop_apply_to_objects_and_by_view():
    data = fc.read_data({"a": X, "b": X}, drop={"a": ["S0", GENES[0]]}, keep={"b": GENES[:3]})
    assert_frame_equal(data.to_frame("a"), X.iloc[1:, 1:])
    assert_frame_equal(data.to_frame("b"), X.iloc[:, :3])


@pytest.mark.parametrize(
    "options",
    [
        {"drop": ["S1", "S"]},
        {"keep": "nothing"},
        {"drop": "("},
        {"drop": {"other": "S1"}},
        {"id_column": "tube"},
        {"sample_id": "S"},
        {"sample_id": "(x)"},
        {"sample_id": r"(S\d)"},
    ],
)
def test_an_argument_that_cannot_apply_is_refused(read, options):
    with pytest.raises(fc.InputError, match=next(iter(options))):
        read(X, **options)


PATIENTS = [f"TCGA-A{at}-{1000 + at}" for at in range(12)]
SPELLINGS = {
    "barcodes": (PATIENTS, [f"{own}-01{'AB'[at % 2]}-{at}R" for at, own in enumerate(PATIENTS)]),
    "vials": (
        [f"{own}-01" for own in PATIENTS],
        [f"{own}-01{'AB'[at % 2]}" for at, own in enumerate(PATIENTS)],
    ),
    "through R": (PATIENTS, [f"{own}-01".replace("-", ".") for own in PATIENTS]),
    "suffix": (list(X.index), [f"{own} Peak area" for own in X.index]),
    "paths": (list(X.index), [f"D:\\runs\\{at}\\{own}.raw" for at, own in enumerate(X.index)]),
    "lanes": (list(X.index), [f"{own}_L{at}_001" for at, own in enumerate(X.index)]),
    "two suffixes": ([f"{own}_rna" for own in X.index], [f"{own}_prot" for own in X.index]),
}


@pytest.mark.parametrize("name", SPELLINGS)
@pytest.mark.parametrize("other", ["metadata", "view", "file"])
def test_the_error_proposes_the_pattern_for_ids_that_differ_by_a_suffix(tmp_path, name, other):
    short, long = SPELLINGS[name]
    X.set_axis(long).T.to_csv(tmp_path / "a.csv")
    sheet = pd.DataFrame({"u": np.arange(12.0), "v": np.arange(12.0) ** 2}, short)
    sheet.T.to_csv(tmp_path / "b.csv")
    more = {"view": {"b": sheet}, "file": {"b": tmp_path / "b.csv"}}.get(other, {})
    source, metadata = {"a": tmp_path / "a.csv", **more}, None if more else sheet
    with pytest.raises(fc.InputError, match="prefix or suffix") as error:
        fc.fit_factors(
            fc.read_data(source, metadata=metadata, samples_in="columns" if other == "view" else None)
        )
    assert "rows" not in str(error.value)
    pattern = re.search(r"sample_id=r'(.*?)'", str(error.value))[1]
    data = fc.read_data(source, metadata=metadata, sample_id=pattern)
    assert len(data.samples) == 12
    assert list((data.to_frame("b") if more else data.metadata)["u"]) == list(range(12))


def test_the_options_of_the_command_line(tmp_path):
    table = X.assign(OS_days=FEATURES["OS_days"], TMB=FEATURES["TMB"], tube=X.index + "=x")
    table.to_csv(tmp_path / "rna.csv")
    options = DataOptions(
        samples_in="rows", drop=("rna=OS_days",), keep=("TMB",), id_column=("tube",), sample_id=("(.*)(?==)",)
    )
    assert_frame_equal(options.read([str(tmp_path / "rna.csv")]).to_frame(), X.assign(TMB=FEATURES["TMB"]))


@pytest.mark.parametrize("order", ["ab", "ba"])
@pytest.mark.parametrize("as_files", [False, True])
def test_a_name_in_one_view_is_no_pattern_in_another(order, as_files, tmp_path):
    views = {"a": X, "b": X.drop("S1").rename(columns={GENES[25]: "RPS1A"})}
    for name, frame in views.items():
        frame.rename_axis("sample").to_csv(tmp_path / f"{name}.csv")
    sources = {name: tmp_path / f"{name}.csv" if as_files else views[name] for name in order}
    data = fc.read_data(sources, drop="S1")
    assert_frame_equal(data.to_frame("a"), X.drop("S1"))
    assert_frame_equal(data.to_frame("b"), views["b"])


def test_a_catalogue_of_mutations_has_its_samples_in_columns(shared_data):
    assert fc.read_data(shared_data / "real/breast_signatures/catalogue.txt").to_frame().shape == (21, 96)

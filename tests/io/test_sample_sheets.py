"""Sample sheets as people type them."""

import numpy as np
import pandas as pd
import pytest

import factorcheck as fc

IDS = [f"s{at}" for at in range(30)]
DATES = pd.Series(pd.date_range("2024-01-05", periods=30, freq="3D"), IDS)
RNG = np.random.default_rng(0)
X = pd.DataFrame(np.outer(np.linspace(-2, 2, 30), RNG.normal(size=20)) + RNG.normal(0, 0.1, (30, 20)), IDS)


@pytest.fixture(params=["file", "frame"])
def read(request, tmp_path):
    def read_column(column):
        sheet = pd.DataFrame({"sample": IDS[: len(column)], "x": list(column)})
        sheet.to_csv(tmp_path / "samples.csv", index=False)
        source = sheet if request.param == "frame" else tmp_path / "samples.csv"
        return fc.read_data(X[: len(column)], metadata=source)

    return read_column


@pytest.mark.parametrize(
    "spelling",
    [
        "%Y-%m-%d",
        "%d/%m/%Y",
        "%m/%d/%y",
        "%d.%m.%Y",
        "%d-%b-%y",
        "%B %d, %Y",
        "%Y/%m/%d",
        "%d/%m/%Y %H:%M",
        "%d%b%Y",
    ],
)
def test_dates_in_any_spelling(read, spelling):
    found = read([*DATES.dt.strftime(spelling)[:-1], ""]).metadata["x"]
    assert list(found[:-1]) == list(DATES[:-1])
    assert found.isna().iloc[-1]


def test_ambiguous_dates_are_said_to_be(read):
    data = read(["01/02/2024", "03/04/2024", "05/01/2024"])
    assert data.metadata["x"].dtype.kind == "O"
    assert "day and month are ambiguous" in data.notes.query("level == 'warning'")["message"].item()


@pytest.mark.parametrize("cells", [["1.2.10", "1.3.11"], ["May", "March"], ["31/01/2024", "01/31/2024"]])
def test_what_is_no_date_stays_text(read, cells):
    assert list(read(cells).metadata["x"]) == cells


def test_a_drift_is_seen_and_the_dates_are_saved(read, tmp_path):
    data = read(DATES.dt.strftime("%d/%m/%Y"))
    model = fc.fit_factors(data, 1)
    table = fc.check(model, data).covariates
    assert table.query("covariate == 'x' and tested == 'factor'")["effect"].abs().max() > 0.95
    model.with_details(data=data).save(tmp_path / "model.h5")
    assert list(fc.read_model(tmp_path / "model.h5").data.metadata["x"]) == list(DATES)


def test_dates_as_groups_keep_their_labels(read):
    data = read(["2024-01-31", "2024-02-14"] * 15)
    model = fc.fit_factors(data, 1, groups="x")
    assert set(model.groups) == {"2024-01-31", "2024-02-14"}
    assert fc.project(model, data, groups="x").shape == (30, 1)


def test_categories_that_differ_in_case_or_spaces_are_one(read):
    data = read(["M", "m", "M ", "F", " f", "F", "wild  type", "Wild type"])
    assert list(data.metadata["x"]) == [*"MMMFFF", "wild type", "wild type"]
    assert "read as 3 categories" in repr(data)
    assert list(read(["AA", "Aa", "aa", "AA"]).metadata["x"]) == ["AA", "Aa", "aa", "AA"]


def test_a_categorical_keeps_its_order():
    column = pd.Categorical(["low", "high", "Low", "low"], ["low", "Low", "high"], ordered=True)
    found = fc.read_data(X[:4], metadata=pd.DataFrame({"x": column}, IDS[:4])).metadata["x"]
    assert (list(found.cat.categories), list(found.cat.codes)) == (["low", "high"], [0, 1, 0, 0])


def test_two_sheets_that_list_the_samples_are_not_guessed_at(tmp_path):
    with pd.ExcelWriter(tmp_path / "book.xlsx") as book:
        for dose, name in enumerate(("first", "second")):
            pd.DataFrame({"dose": dose}, IDS).to_excel(book, sheet_name=name)
    with pytest.raises(fc.InputError, match="--sheet metadata=NAME"):
        fc.read_data(X, metadata=tmp_path / "book.xlsx")
    assert fc.read_data(X, metadata=tmp_path / "book.xlsx", sheet="second").metadata["dose"].eq(1).all()


@pytest.fixture
def read_sheet(tmp_path):
    def read_columns(units=None, **columns):
        sheet = pd.DataFrame(columns, IDS[:4])
        sheet = sheet if units is None else pd.concat([pd.DataFrame([units], ["id"], sheet.columns), sheet])
        sheet.to_csv(tmp_path / "samples.csv", sep=";")
        return fc.read_data(X[:4], metadata=tmp_path / "samples.csv")

    return read_columns


@pytest.mark.parametrize("cells", ["WT Null WT Null", "Na K Na K", "1.1 1.10 1.2 1.20"])
def test_categories_are_neither_erased_nor_merged(read_sheet, cells):
    assert list(read_sheet(x=cells.split()).metadata["x"]) == cells.split()


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        ("1.5 1.50 2.05 Null", [1.5, 1.5, 2.05, np.nan]),
        ("1.611 2.500 3.125 NA", [1.611, 2.5, 3.125, np.nan]),
        ("1 1.0 2 Na", [1, 1, 2, np.nan]),
    ],
)
def test_amounts_stay_numbers(read_sheet, cells, values):
    np.testing.assert_array_equal(read_sheet(x=cells.split()).metadata["x"], values)


@pytest.mark.parametrize(("mark", "decimal"), [".,", ",."])
def test_thousands_are_read_where_the_sheet_shows_its_decimal_mark(read_sheet, mark, decimal):
    reads = ["850", f"1{mark}611", f"12{mark}500", "999"]
    assert list(read_sheet(x=reads, y=f"1{decimal}5").metadata["x"]) == [850, 1611, 12500, 999]
    alone = read_sheet(x=reads)
    assert list(alone.metadata["x"]) == reads
    assert "decimals or thousands" in alone.notes.query("level == 'warning'")["message"].item()


def test_points_among_decimal_commas_are_not_guessed_at(read_sheet):
    data = read_sheet(x=["1.611", "12.500"] * 2, y="1,5")
    assert list(data.metadata["x"]) == ["1.611", "12.500"] * 2
    assert "decimals or thousands" in data.notes.query("level == 'warning'")["message"].item()


def test_a_row_of_units_changes_no_type(read_sheet):
    columns = {"age": [20, 21, 22, 23], "ill": ["TRUE", "FALSE"] * 2}
    pd.testing.assert_frame_equal(
        read_sheet(["days", ""], **columns).metadata, read_sheet(**columns).metadata
    )

"""Text tables, workbooks and Parquet, as people save them."""

import zipfile

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import factorcheck as fc
from factorcheck.io.tables import columns

CLEAN = "id,g1,g2,g3\na,1.5,-2,3\nb,4,,6.25\nc,7,8,9\n"
VALUES = [[1.5, -2, 3], [4, np.nan, 6.25], [7, 8, 9]]


@pytest.fixture
def read(tmp_path):
    def read_text(text, name="table.csv", **options):
        (tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode())
        return fc.read_data(tmp_path / name, **options)

    return read_text


def assert_table(data, values=VALUES, samples="abc", features=("g1", "g2", "g3")):
    frame = data.to_frame("data")
    np.testing.assert_array_equal(frame, values)
    assert (list(frame.index), list(frame.columns)) == (list(samples), list(features))


SAME = {
    "tabs": CLEAN.replace(",", "\t"),
    "pipes": CLEAN.replace(",", "|"),
    "semicolons": CLEAN.replace(",", ";"),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "tabs and decimal commas": CLEAN.replace(",", "\t").replace(".", ","),
    "quoted decimal commas": CLEAN.replace("1.5", '"1,5"').replace("6.25", '"6,25"'),
    "write.table": '"g1" "g2" "g3"\n"a" 1.5 -2 3\n"b" 4 NA 6.25\n"c" 7 8 9\n',
    "write.table with tabs": "g1\tg2\tg3\na\t1.5\t-2\t3\nb\t4\tNA\t6.25\nc\t7\t8\t9\n",
    "write.table with decimal commas": '"g1" "g2" "g3"\n"a" 1,5 -2 3\n"b" 4 NA 6,25\n"c" 7 8 9\n',
    "aligned": "id   g1  g2    g3\na   1.5  -2     3\nb     4  NA  6.25\nc     7   8     9\n",
    "byte-order mark": "\ufeff" + CLEAN,
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "no last line break": CLEAN.strip(),
    "title": "Results, second run\n\n" + CLEAN,
    "padded title": "Results,,,\n,,,\n" + CLEAN,
    "comments": "# one, two, three, four\n" + CLEAN + "# the end\n",
    "separator line": "sep=,\n" + CLEAN,
    "two header rows": ",Genes,,\n" + CLEAN,
    "empty rows": CLEAN.replace("b,", "\n,,,\n  \nb,") + ",,,\n\n",
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "trailing separators in the body": CLEAN.replace("\n", ",\n").replace("g3,", "g3"),
    "empty first column": "".join("," + line for line in CLEAN.splitlines(True)),
    "spaces": CLEAN.replace(",", " , "),
    "quotes after spaces": CLEAN.replace("g2", ' "g2"').replace("6.25", ' "6.25"'),
    "total row": CLEAN + "Total,12.5,6,18.25\n",
    "total column": "id,g1,g2,g3,Sum\na,1.5,-2,3,2.5\nb,4,,6.25,10.25\nc,7,8,9,24\n",
    "minus sign": CLEAN.replace("-", "\N{MINUS SIGN}"),
    "exponent": CLEAN.replace("1.5", "1.5E+00"),
    "row numbers": '"","name","g1","g2","g3"\n"1","a",1.5,-2,3\n"2","b",4,NA,6.25\n"3","c",7,8,9\n',
    "ids last": "g1,g2,g3,sample\n1.5,-2,3,a\n4,,6.25,b\n7,8,9,c\n",
    "numeric annotation": "Idx,sample,Batch,g1,g2,g3\n9,a,1,1.5,-2,3\n2,b,1,4,,6.25\n5,c,2,7,8,9\n",
    "dates": "id,seen,g1,g2,g3\na,1.2.2024,1.5,-2,3\nb,2.2.2024,4,,6.25\nc,3.2.2024,7,8,9\n",
    "line break in a cell": 'id,note,g1,g2,g3\na,"x\ny, z",1.5,-2,3\nb,5" tall,4,,6.25\nc,w,7,8,9\n',
}


@pytest.mark.parametrize("variant", SAME)
def test_ordinary_variants_give_the_clean_table(read, variant):
    assert_table(read(SAME[variant], samples_in="rows"))


REFUSED = {
    "text among numbers": (CLEAN.replace("4", "high"), "'g1' holds text.*'high' in row 'b'"),
    "detection limits": (CLEAN.replace("1.5", "<1").replace("4", "<1"), "'<1'"),
    "percentages": ("id,g1,g2\na,1%,2\nb,3%,4\n", "'1%'"),
    "spreadsheet error": (CLEAN.replace("4", "#DIV/0!"), "#DIV/0!"),
    "thousands commas": ("id\tg1\tg2\na\t1,234\t5\nb\t12\t7,000\n", "decimals or thousands"),
    "thousands points": ("id;g1;g2\na;1.234;5\nb;12;7.000\n", "decimals or thousands"),
    "two marks": (CLEAN.replace(",", ";").replace("1.5", "1,5"), "one decimal mark"),
    "short row": (CLEAN[:-3], "cut short"),
    "long row": (CLEAN + "d,1,2,3,4\n", "5 cells"),
    "no header": (CLEAN.split("\n", 1)[1], "header"),
    "header alone": ("id,g1,g2\n", "cut short"),
    "empty": ("", "empty"),
    "blank": ("\n \n", "empty"),
    "no numbers": ("id,kind\na,x\nb,y\n", "No numbers"),
    "repeated samples": (CLEAN.replace("b,", "a,"), "repeated: 'a'"),
    "sample without id": (CLEAN.replace("b,", ","), "no id"),
    "ids or numbers": ("dose,g,h\n1.5,1,2\n2.5,3,4\n", "ids or measurements"),
    "long form": ("gene,sample,value\ng,a,1\ng,b,2\nh,a,3\nh,b,4\n", "long form"),
    "one endless cell": ("id,g\na,1\nb," + "1" * 100_000 + "z\n", "holds text"),
    "GCT sizes": ("#1.3\n2\t2\t1\nid\ta\n", "second line"),
    "latin-1": (CLEAN.replace("c,", "é,").encode("latin-1"), "UTF-8"),
    "utf-16": (CLEAN.encode("utf-16"), "UTF-8"),
}


@pytest.mark.parametrize("variant", REFUSED)
def test_the_rest_name_their_cause(read, variant):
    text, cause = REFUSED[variant]
    with pytest.raises(fc.InputError, match=cause):
        read(text, samples_in="rows")


def test_late_surprises_are_seen(read):
    rows = "".join(f"s{row};{row};2\n" for row in range(20_000))
    assert read(f"id;x;y\n{rows}z;0,5;1\n", samples_in="rows").to_frame("data").loc["z", "x"] == 0.5
    with pytest.raises(fc.InputError, match="'oops' in row 'z'"):
        read(f"id;x;y\n{rows}z;oops;1\n", samples_in="rows")


@pytest.mark.parametrize("ids", [("1", "01", "001"), ("NA", "1e5", "null"), ("1.10", "1.1", "TRUE")])
def test_ids_stay_text(read, tmp_path, ids):
    model = fc.Model(pd.Series([-1, 0, 1], ids), [4], intercepts=6)
    down = "id,x\n" + "".join(f"{name},{value}\n" for name, value in zip(ids, (2, 5, 11), strict=True))
    for text, side in ((down, "rows"), (f"id,{','.join(ids)}\nx,2,5,11\n", "columns")):
        assert tuple(read(text, samples_in=side).samples) == ids
        assert fc.decompose(model, tmp_path / "table.csv").views["r2"].item() == pytest.approx(20 / 21)


def test_tables_without_ids(read):
    named = read("g1,g2\n1,2\n3,4\n", samples_in="rows")
    assert_table(named, [[1, 2], [3, 4]], range(2), ["g1", "g2"])
    assert_table(read("0.5 2\n3 4\n", samples_in="rows"), [[0.5, 2], [3, 4]], range(2), range(2))


def test_measurements_with_the_names_of_annotation(read, tmp_path):
    assert list(read('"",protein,n\n1,2.5,7\n2,3.5,9\n', samples_in="rows")["data"].features) == [
        "protein",
        "n",
    ]
    read("sample,batch,x\na,1,2\nb,2,5\n")
    model = fc.Model(pd.Series([0, 1], ["a", "b"]), pd.Series([1, 3], ["batch", "x"]))
    assert fc.decompose(model, tmp_path / "table.csv").views["n_features"].item() == 2


def test_true_and_false_are_data_only_where_nothing_else_is(read):
    assert_table(read("sample,m,n\na,TRUE,FALSE\nb,NA,true\n"), [[1, 0], [np.nan, 1]], "ab", "mn")
    assert list(read("sample,m,x\na,TRUE,1\nb,FALSE,2\n").metadata["m"]) == [True, False]


FORMATS = {
    "GCT 1.3": "#1.3\n2\t2\t2\t1\nid\tsym\tmass\ta\tb\ndose\tna\tna\t5\t10\ng\tG\t7\t1\t2\nh\tH\t8\t3\t4\n",
    "featureCounts": "Geneid\tChr\tStart\tEnd\tStrand\tLength\tlevel\ta.bam\tb.bam\n"
    "g\t1\t1\t9\t+\t9\t2\t1\t2\nh\tX\t1\t9\t-\t9\t1\t3\t4\n",
    "GISTIC": "Gene Symbol\tLocus ID\tCytoband\ta\tb\ng\t-5\t1p36\t1\t2\nh\t6\t1q21\t3\t4\n",
    "cBioPortal, Entrez first": "ENTREZ_GENE_ID\tHUGO_SYMBOL\ta\tb\n7\tg\t1\t2\n8\th\t3\t4\n",
    "cBioPortal, RPPA": "Composite.Element.REF\ta\tb\ng\t1\t2\nh\t3\t4\n",
    "cBioPortal, generic assay": "ENTITY_STABLE_ID\tNAME\tURL\ta\tb\ng\t5\tNA\t1\t2\nh\tx\tNA\t3\t4\n",
    "BIOM": "# Constructed from biom file\n#OTU ID\ta\tb\ttaxonomy\ng\t1\t2\tk; p\nh\t3\t4\tk; q\n",
    "mothur": "label\tGroup\tnumOtus\tg\th\n0.03\ta\t2\t1\t3\n0.03\tb\t2\t2\t4\n",
    "HTSeq": "gene_id\ta\tb\ng\t1\t2\nh\t3\t4\n__no_feature\t90\t80\n",
    "MaxQuant through R": "Protein.IDs,Score,LFQ.intensity.a,LFQ.intensity.b,Contaminant\n"
    "g,5,1,2,\nx,5,9,9,+\nh,6,3,4,\n",
    "MaxQuant peptides": "Sequence\tMass\tIntensity\tIntensity a\tIntensity b\n"
    "g\t5\t3\t1\t2\nh\t6\t7\t3\t4\n",
    "MaxQuant sites": "Proteins\tIntensity___1\tIntensity a\tIntensity b\tIntensity a___1\n"
    "g\t3\t1\t2\t1\nh\t7\t3\t4\t3\n",
}


@pytest.mark.parametrize("name", FORMATS)
def test_other_column_sets_of_known_formats(read, name):
    samples = ["a.bam", "b.bam"] if name == "featureCounts" else "ab"
    data = read(FORMATS[name], "table.txt")
    assert_table(data, [[1, 3], [2, 4]], samples, "gh")
    if name == "GCT 1.3":
        assert list(data.metadata["dose"]) == [5, 10]


def test_blank_symbols_fall_back_on_entrez_ids(read):
    data = read("Hugo_Symbol\tEntrez_Gene_Id\ta\n\t007\t1\ng\t8\t2\n\t\t3\n")
    assert list(data["data"].features) == ["007", "g", "unnamed_3"]


@pytest.mark.parametrize("ending", ["csv.gz", "CSV.bz2", "csv.xz", "csv.zip", "csv.zst", "parquet", "xlsx"])
def test_containers_and_their_truncations(tmp_path, ending):
    frame, path = pd.DataFrame(VALUES, ["01", "1", "NA"], ["g1", "g2", "g3"]), tmp_path / f"table.{ending}"
    if ending == "csv.zst":
        with pa.output_stream(path, compression="zstd") as stream:
            stream.write(frame.to_csv().encode())
    else:
        {"parquet": frame.to_parquet, "xlsx": frame.to_excel}.get(ending, frame.to_csv)(path)
    assert_table(fc.read_data(path, samples_in="rows"), samples=frame.index)
    whole = path.read_bytes()
    for size in (0, 3, len(whole) // 2, len(whole) - 30):
        path.write_bytes(whole[:size])
        with pytest.raises(fc.InputError, match="table"):
            fc.read_data(path, samples_in="rows")


def test_parquet_ids(tmp_path):
    path = tmp_path / "table.parquet"
    pd.DataFrame({"sample": [10, 20], "x": np.float32([0.1, 2]), "y": [3, 4]}).to_parquet(path)
    assert_table(fc.read_data(path), [[np.float32(0.1), 3], [2, 4]], ["10", "20"], "xy")
    pd.DataFrame({"height": np.float32([0.1, 2]), "y": [3, 4]}).to_parquet(path)
    assert_table(
        fc.read_data(path, samples_in="rows"), [[np.float32(0.1), 3], [2, 4]], range(2), ["height", "y"]
    )


def test_sheets_and_archives_with_several_tables_are_not_guessed_at(tmp_path):
    with pd.ExcelWriter(tmp_path / "book.xlsx") as book:
        for name, scale in (("rna", 1), ("protein", 2)):
            frame = pd.DataFrame(VALUES, pd.Index(list("abc"), name="sample"), ["g1", "g2", "g3"]) * scale
            frame.to_excel(book, sheet_name=name, startrow=2, startcol=1)
    with pytest.raises(fc.InputError, match="'rna', 'protein'"):
        fc.read_data(tmp_path / "book.xlsx")
    assert_table(fc.read_data(tmp_path / "book.xlsx", sheet="rna"))
    assert fc.read_data({"protein": tmp_path / "book.xlsx"}).to_frame("protein").iloc[0, 0] == 3
    with zipfile.ZipFile(tmp_path / "two.zip", "w") as archive:
        archive.writestr("a.csv", CLEAN)
        archive.writestr("b.csv", CLEAN)
    with pytest.raises(fc.InputError, match="Unpack"):
        fc.read_data(tmp_path / "two.zip")


def random_table(rng):
    """A table in a random dialect, with the values and ids that it holds."""
    n, p = rng.integers(2, 7, size=2)
    values = (rng.normal(size=(n, p)) * 10.0 ** rng.integers(-6, 7)).round(rng.choice([0, 2, 9]))
    values[rng.random((n, p)) < 0.15] = np.nan
    values[0, 0] = 0.5
    pool = ["NA", "007", "7", "1e5", "a b", "x;y", "p,q", 'say "hi"', "é", "-", "TRUE", "s1"]
    rows, names = list(rng.choice(pool, n, replace=False)), [f"f{j}{rng.choice(pool)}" for j in range(p)]
    separator = rng.choice(list(",;\t"))
    text = pd.DataFrame(values, pd.Index(rows, name=rng.choice(["id", ""])), names).to_csv(
        sep=separator,
        decimal="," if separator == ";" and rng.random() < 0.5 else ".",
        na_rep=rng.choice(["", "NA", "NaN"]),
        quoting=int(rng.integers(3)),
        lineterminator=rng.choice(["\n", "\r\n"]),
    )
    return rng.choice(["", "# made by hand\n", "\ufeff", "\n"]) + text, values, rows, names


@pytest.mark.parametrize("wide_from", [2, columns.WIDE])
def test_any_dialect_reads_back_through_both_parsers(read, monkeypatch, wide_from):
    monkeypatch.setattr(columns, "WIDE", wide_from)
    rng = np.random.default_rng(0)
    for _ in range(200):
        text, values, rows, names = random_table(rng)
        assert_table(read(text, samples_in="rows"), values, rows, names)
        assert_table(read(text, samples_in="columns"), values.T, names, rows)


@pytest.mark.parametrize("wide_from", [2, columns.WIDE])
def test_a_damaged_cell_is_refused_and_never_shifts_or_hides_a_column(read, monkeypatch, wide_from):
    monkeypatch.setattr(columns, "WIDE", wide_from)
    rng = np.random.default_rng(1)
    for _ in range(150):
        cells = [[f"s{i}", *map(str, rng.normal(size=4).round(2))] for i in range(6)]
        row, column = rng.integers(6), rng.integers(1, 5)
        cells[row][column : column + 1] = [["high"], ["1.2.3"], ["<1"], [], ["1", "2"]][rng.integers(5)]
        with pytest.raises(fc.InputError):
            read("id,a,b,c,d\n" + "".join(",".join(line) + "\n" for line in cells), samples_in="rows")


COUNTS = pd.DataFrame([[850, 1611, 3], [12500, 0, 999], [40, 2792, 7]], list("abc"), ["g1", "g2", "g3"])


@pytest.mark.parametrize(("separator", "mark"), ["\t.", ",.", ";,", ";.", "\t,"])
@pytest.mark.parametrize("first", [None, 20, 2345])
def test_thousands_are_never_read_as_decimals(read, separator, mark, first):
    top = pd.DataFrame(first, [f"s{at}" for at in range(100 if first else 0)], COUNTS.columns, dtype=int)
    cells = pd.concat([top, COUNTS]).map(lambda count: f"{count:,}".replace(",", mark))
    with pytest.raises(fc.InputError, match="decimals or thousands"):
        read(cells.to_csv(sep=separator), samples_in="rows")


def test_annotation_does_not_hide_thousands(read):
    counts = COUNTS.assign(g4=COUNTS["g1"], g5=COUNTS["g1"])
    cells = counts.map(lambda count: f"{count:,}".replace(",", ".")).assign(gc=0.45, Length=7157)
    with pytest.raises(fc.InputError, match="decimals or thousands"):
        read(cells.to_csv(), samples_in="columns")


@pytest.mark.parametrize(
    "rows",
    [
        "1.611,12.500,3.000 2.792,7.125,9.001",
        "1.611,0,3.000 0,7.125,9.001",
        "1,1.585,2 0,2.322,3",
        "1.611,12.5,30 2.792,7.125,9.001",
        "1.611,0.125,30 12,7.125,9.001",
    ],
)
def test_three_decimals_are_read(read, rows):
    text = "id,g1,g2,g3\na,{}\nb,{}\n".format(*rows.split())
    values = [[float(cell) for cell in row.split(",")] for row in rows.split()]
    for spelled in (text, text.replace(",", ";").replace(".", ",")):
        assert_table(read(spelled, samples_in="rows"), values, "ab")


def test_a_batch_beside_three_decimals_is_no_count(read):
    data = read("id,Batch,g1,g2\na,11,1.611,2.500\nb,12,3.125,4.001\n", samples_in="rows")
    assert_table(data, [[1.611, 2.5], [3.125, 4.001]], "ab", ["g1", "g2"])


@pytest.mark.parametrize(
    "end", [",,,\nSource: us,,,\n", "\nSource: us", '\n"Source: us, 2007",,,\n\nNotes,,,\n* n = 3,,,\n,,,\n']
)
def test_footnotes_are_set_aside(read, end):
    data = read(CLEAN + end, samples_in="rows")
    assert_table(data)
    assert "below the table: 'Source: us" in " ".join(data.notes["message"])


@pytest.mark.parametrize("end", ["d,,,", ",,,\nd,,,", "\nd e,NA,NA,NA", "Source: us,,,"])
def test_a_last_row_that_may_be_a_sample_stays_and_is_named(read, end):
    data = read(f"{CLEAN}{end}\n", samples_in="rows")
    assert len(data.samples) == 4
    assert f"without values: {data.samples[-1]!r}" in " ".join(data.notes["message"])


def test_an_empty_sample_named_like_the_others_is_no_footnote(read):
    data = read("id,g1,g2\nmouse 1,1,2\nmouse 2,3,5\n,,\nmouse 3,,\n", samples_in="rows")
    assert data.samples[-1] == "mouse 3"

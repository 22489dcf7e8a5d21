"""Small files that stand for huge tables are refused, within a cap on memory."""

import gzip
import subprocess
import sys
import zipfile

import h5py
import numpy as np
import openpyxl
import pyarrow as pa
import pytest
from pyarrow import parquet

pytest.importorskip("resource")
#: Runs each command in one process that may grow by only 1.5 GB, and prints the exit statuses.
CAPPED = """
import resource, sys, psutil, pyarrow
import factorcheck.fit.api, factorcheck.io.data
from factorcheck.cli import main
pyarrow.allocate_buffer(1)  # Its allocator reserves a gigabyte of addresses, which is no memory.
cap = psutil.Process().memory_info().vms + 1_500_000_000
resource.setrlimit(resource.RLIMIT_AS, (cap, cap))
for path in sys.argv[1:]:
    sys.argv = ["factorcheck", "fit", path, "--samples-in", "rows", "-o", path + ".out"]
    try:
        print(main())
    except SystemExit as stop:
        print(stop.code)
    print("=====", file=sys.stderr)
"""


def mtx(folder, sizes):
    folder.mkdir()
    (folder / "matrix.mtx").write_text(f"%%MatrixMarket matrix coordinate integer general\n{sizes}\n1 1 1\n")
    (folder / "barcodes.tsv").write_text("a\nb\n")
    (folder / "features.tsv").write_text("g\nh\n")


def tenx(path, huge):
    arrays = {"barcodes": [b"a"], "features/id": [b"g"], "data": [1], "indices": [0], "indptr": [0, 1]}
    with h5py.File(path, "w") as file:
        for name, values in arrays.items():
            shape, dtype = (10**10 if name == huge else len(values),), np.array(values).dtype.str
            file.create_dataset(f"matrix/{name}", shape, dtype, chunks=True)[: len(values)] = values


def far_corner(path):
    book = openpyxl.Workbook()
    book.active["A1"], book.active["XFD1048576"] = "id", 1
    book.save(path)


def swollen_sheet(path):
    with (
        zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as book,
        book.open("xl/worksheets/sheet1.xml", "w") as sheet,
    ):
        for _ in range(17):
            sheet.write(b" " * 2**24)


def many_rows(path):
    table = pa.table({name: pa.nulls(10**7, pa.int8()) for name in "abcdefgh"})
    parquet.write_table(table, path)


def repeated_text(path):
    ids = pa.DictionaryArray.from_arrays(np.zeros(50_000, np.int32), ["x" * 100_000])
    parquet.write_table(pa.table({"id": ids, "g": np.zeros(50_000)}), path, store_schema=False)


FILES = {
    "wide": (lambda path: mtx(path, "2000000000 2000000000 1"), "2 and 2 are named"),
    "full": (lambda path: mtx(path, "2 2 50000000000"), "declares 50,000,000,000 entries"),
    "barcodes.h5": (lambda path: tenx(path, "barcodes"), "the limit is half"),
    "data.h5": (lambda path: tenx(path, "data"), "declares 10,000,000,000 entries"),
    "indptr.h5": (lambda path: tenx(path, "indptr"), "the limit is half"),
    "zeros.csv.gz": (lambda path: path.write_bytes(gzip.compress(b"a,0,0,0\n" * 2**21) * 300), "300 times"),
    "corner.xlsx": (far_corner, "A sheet of 1,048,576 x 16,384"),
    "swollen.xlsx": (swollen_sheet, "300 times"),
    "rows.parquet": (many_rows, "the limit is half"),
    "text.parquet": (repeated_text, "the limit is half"),
}


@pytest.mark.skipif(sys.platform != "linux", reason="Only Linux enforces the cap.")
def test_each_is_refused_by_a_stated_limit(tmp_path):
    for name, (make, _) in FILES.items():
        make(tmp_path / name)
    command = [sys.executable, "-c", CAPPED, *FILES]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True)
    assert result.stdout.split() == ["2"] * len(FILES)
    for message, (_, cause) in zip(result.stderr.split("=====")[:-1], FILES.values(), strict=True):
        assert cause in " ".join(message.split())

"""Reading a text table, against the fastest plain pandas call on it. `--full` uses 500 x 60,000."""

import sys
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import csv
from timing import best_time, report

import factorcheck as fc

PANDAS_CALLS = {
    "default": {},
    "low_memory=False": {"low_memory": False},
    "pyarrow": {"engine": "pyarrow"},
}


def write(path, values, rows, columns):
    table = pa.table([pa.array(rows), *np.ascontiguousarray(values.T)], names=["id", *columns])
    csv.write_csv(table, path, csv.WriteOptions(quoting_style="none"))


def main():
    n_samples, n_features = 500, 60_000 if "--full" in sys.argv else 12_000
    rng = np.random.default_rng(0)
    samples, features = [f"s{i}" for i in range(n_samples)], [f"g{j}" for j in range(n_features)]
    kinds = {
        "decimals": rng.normal(5, 2, (n_samples, n_features)).round(4),
        "counts": rng.negative_binomial(1, 0.02, (n_samples, n_features)),
    }
    with TemporaryDirectory() as folder:
        path = Path(folder) / "table.csv"
        for kind, values in kinds.items():
            for samples_in in ("columns", "rows"):
                write(
                    path,
                    *((values, samples, features) if samples_in == "rows" else (values.T, features, samples)),
                )
                ours, data = best_time(partial(fc.read_data, path, samples_in=samples_in), repeats=2)
                np.testing.assert_array_equal(data.to_frame("data"), values)
                peers = {
                    name: best_time(partial(pd.read_csv, path, index_col=0, **options), 1, warm_up=False)[0]
                    for name, options in PANDAS_CALLS.items()
                }
                fastest = min(peers, key=peers.get)
                case = f"{n_samples} x {n_features:,} {kind}, samples in {samples_in}"
                report(case, ours, peers[fastest], f"pandas: {fastest}")


if __name__ == "__main__":
    main()

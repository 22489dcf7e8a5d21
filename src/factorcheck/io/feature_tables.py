"""Tables about features: their annotation, and the sets that they belong to."""

from collections.abc import Iterable, Mapping
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd

from factorcheck.core.errors import InputError, listing
from factorcheck.core.ids import as_text, has_ids
from factorcheck.io import files
from factorcheck.io.tables.read import read_annotation
from factorcheck.model.frames import as_pandas

#: What msigdbr, decoupler and clusterProfiler call the two columns of a table of sets.
_SET_COLUMNS = ("set", "gene_set", "geneset", "gs_name", "term", "pathway", "source")
_MEMBER_COLUMNS = ("feature", "gene", "gene_symbol", "genesymbol", "symbol", "target")


def read_feature_table(source: Any, what: str) -> pd.DataFrame:
    """A table or its file, with any ids of its index as the first column. Empty cells are missing."""
    source = as_pandas(source, first_column_holds_ids=False)
    if isinstance(source, Mapping):
        source = pd.Series(source, name="name")
    if isinstance(source, pd.Series | pd.DataFrame):
        table = pd.DataFrame(source)
        return table.reset_index(drop=not has_ids(table.index), allow_duplicates=True)
    if not files.is_path(source):
        raise InputError(f"`{what}` must be a table, a dict or a path, not a {type(source).__name__}.")
    path = files.existing(source)
    with files.reading(path, "a table"):
        text = read_annotation(path)
    return text.mask(text.isin(["", "NA"])).reset_index(drop=True)


def read_gene_sets(source: Any) -> pd.DataFrame:
    """A GMT file, a dict of lists or a table, as the categorical columns `set` and `feature`."""
    if files.is_path(source) and files.suffix(path := files.existing(source)) == ".gmt":
        with files.reading(path, "a GMT file"):
            source = _parse_gmt(files.contents(path).decode("utf-8-sig"))
    if isinstance(source, Mapping):
        sets, members = _flattened(source)
    else:
        sets, members = _two_columns(read_feature_table(source, "gene_sets"))
    if not len(members):
        raise InputError(
            "`gene_sets` lists no features. A GMT line is a name, a description, then the features."
        )
    return pd.DataFrame({"set": sets, "feature": members})


def _parse_gmt(text: str) -> dict[str, list[str]]:
    sets: dict[str, list[str]] = {}
    for line in filter(str.strip, text.splitlines()):
        name, *cells = line.split("\t")
        if name in sets:
            raise InputError(f"The set {name!r} is listed twice. Give each set its own name.")
        sets[name] = list(filter(None, cells[1:]))
    return sets


def _flattened(sets: Mapping[Any, Any]) -> tuple[pd.Categorical, pd.Categorical]:
    if odd := [name for name, own in sets.items() if isinstance(own, str) or not isinstance(own, Iterable)]:
        raise InputError(f"Each gene set must be a list of features, but {listing(odd)} is not.")
    lists = [list(own) for own in sets.values()]
    names = _categories(list(sets))[np.repeat(np.arange(len(lists)), list(map(len, lists)))]
    return names, _categories(list(chain.from_iterable(lists)))


def _two_columns(table: pd.DataFrame) -> tuple[pd.Categorical, pd.Categorical]:
    # Filtering a table leaves row numbers in its index, and R writes them as a column without a name.
    table = table.drop(columns=["index", ""], errors="ignore") if table.shape[1] > 2 else table
    names = [str(name).lower() for name in table.columns]
    places = [
        next((names.index(name) for name in known if name in names), default if len(names) == 2 else None)
        for default, known in enumerate((_SET_COLUMNS, _MEMBER_COLUMNS))
    ]
    if None in places or places[0] == places[1]:
        raise InputError(
            f"A table of gene sets needs the columns 'set' and 'feature', but has {listing(table.columns)}."
        )
    sets, members = (_categories(own) for _, own in table.iloc[:, places].dropna().items())
    return sets, members


def _categories(labels: Any) -> pd.Categorical:
    """Labels as text. Only the distinct ones are converted, as there may be millions."""
    codes, distinct = pd.factorize(np.fromiter(labels, object, len(labels)), use_na_sentinel=False)
    texts = [as_text(label).strip() for label in distinct]
    return pd.Categorical(texts, list(dict.fromkeys(texts)))[codes]

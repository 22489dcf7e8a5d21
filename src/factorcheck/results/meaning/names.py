"""Each view's feature annotation, and the names that a reader knows its features by."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from factorcheck.core.errors import InputError, listing
from factorcheck.core.ids import as_text
from factorcheck.core.text import last_rank
from factorcheck.core.types import Array
from factorcheck.io.feature_tables import read_feature_table
from factorcheck.model.arguments import by_view
from factorcheck.study.aligned import Study

#: Columns that hold a readable name, the likeliest first.
_NAME_COLUMNS = (
    "symbol", "gene_symbol", "gene_symbols", "hgnc_symbol", "mgi_symbol", "gene_name", "gene_names",
    "external_gene_name", "feature_name", "name", "label", "taxon", "taxonomy",
)  # fmt: skip
#: An id and what follows it: a dose as in D_001_3, or a version as in ENSG00000105369.9.
_SUFFIXED = r"^(.+)([_.]\d+)$"
#: What Bioconductor adds to a repeated gene symbol.
_ENSEMBL_ENDING = r"(?<=.)_ENS[A-Z]*G\d{11}$"
#: What Cell Ranger puts before each gene of a reference with several genomes, as in hg19_CD8A or mm10___Cd8a.
_GENOME_PREFIXED = r"^(hg\d\d|mm\d\d?|GRC[hm]\d\d)_+(.+)$"


@dataclass(frozen=True, eq=False)
class Annotation:
    """What is known of one view's features, row for row."""

    ids: pd.Index
    table: pd.DataFrame
    #: The names that the caller gave, NaN for a feature without one.
    given: pd.Series | None = None

    @cached_property
    def names(self) -> pd.Index:
        """The given name, else that of the data's own annotation, else the id. Taxa have their last rank."""
        names = pd.Series(self.ids.astype(str), dtype=object)
        for better in (_name_column(self.table), self.given):
            if better is not None:
                better = better.astype(object).map(as_text, na_action="ignore")
                names = better.where(better.notna() & (better != ""), names)
        names = names.str.replace(_ENSEMBL_ENDING, "", regex=True)
        return pd.Index([last_rank(name) for name in names], name="feature")

    @property
    def by_genome(self) -> dict[str, pd.Series]:
        """Each genome's names without their prefix, and NaN for the rest: species may share a symbol."""
        parts = pd.Series(self.names, dtype=object).str.extract(_GENOME_PREFIXED)
        return {genome: parts[1].where(parts[0] == genome) for genome in parts[0].dropna().unique()}

    def names_of(self, ids: Any) -> pd.Index:
        """The names of some features. An id that is not among them stays as it is."""
        return pd.Index([self._by_id.get(str(name), str(name)) for name in ids], name="feature", dtype=object)

    @cached_property
    def _by_id(self) -> dict[str, str]:
        return dict(zip(self.ids.astype(str), self.names, strict=True))


def annotate(study: Study, feature_metadata: Any = None) -> dict[str, Annotation]:
    """By view, the data's own annotation with the caller's: one table for all views, or a dict by view."""
    own = {}
    for name, view in study.views.items():
        table = study.data[name].feature_metadata
        table = pd.DataFrame(index=view.features) if table is None else table.iloc[view.data_columns]
        own[name] = Annotation(view.features, table.reset_index(drop=True))
    return with_feature_metadata(own, study.model.views, feature_metadata)


def with_feature_metadata(own: dict[str, Annotation], views: list[str], source: Any) -> dict[str, Annotation]:
    """The annotation of some of a model's `views`, with the caller's added."""
    if source is None:
        return own
    is_names = isinstance(source, Mapping) and not any(view in source for view in views)
    if isinstance(source, Mapping) and not (is_names and all(map(np.isscalar, source.values()))):
        given = by_view(source, views, "feature_metadata")
        tables = [([view], table) for view, table in given.items() if table is not None and view in own]
    else:
        tables = [(list(own), source)]
    annotated = dict(own)
    for names, each in tables:
        table = read_feature_table(each, "feature_metadata")
        # One column for all views: a table of drugs also lists their targets, which another view may have.
        key, rows = max(
            (
                (place, [_rows(own[name].ids, column) for name in names])
                for place, (_, column) in enumerate(table.items())
            ),
            key=lambda found: sum(np.count_nonzero(each >= 0) for each, _ in found[1]),
            default=(0, []),
        )
        if not any((each >= 0).any() for each, _ in rows):
            theirs, ours = listing(table.iloc[:, :1].to_numpy().ravel(), 3), listing(own[names[0]].ids, 3)
            raise InputError(
                f"No column of `feature_metadata` (its first has {theirs}) holds the ids of view "
                f"{names[0]!r} ({ours}). Add a column with those ids."
            )
        rest = table.iloc[:, np.arange(table.shape[1]) != key]
        annotated |= {name: _joined(own[name], rest, *found) for name, found in zip(names, rows, strict=True)}
    return annotated


def _rows(ids: pd.Index, column: pd.Series) -> tuple[Array, Array]:
    """The row of each id, or -1; and the suffix that had to be set aside to find it."""
    labels = column.astype(object).map(as_text, na_action="ignore").dropna().drop_duplicates()
    known, texts = pd.Index(labels, dtype=object), pd.Series(ids.astype(str), dtype=object)
    places = known.get_indexer(texts)
    stems, suffixes = texts.where(places < 0, "").str.extract(_SUFFIXED).T.to_numpy(object)
    return np.append(labels.index, -1)[np.where(places < 0, known.get_indexer(stems), places)], suffixes


def _joined(own: Annotation, table: pd.DataFrame, rows: Array, suffixes: Array) -> Annotation:
    table = table.reindex(rows).reset_index(drop=True)
    names = _name_column(table)
    if names is None:
        names = next((column for _, column in table.items() if column.dtype.kind == "O"), None)
    if names is not None:
        # Features that share a row keep what tells them apart.
        endings = np.where(pd.notna(suffixes) & pd.Series(rows).duplicated(keep=False), suffixes, "")
        pairs = zip(names, endings, strict=True)
        names = pd.Series(
            [None if pd.isna(name) else as_text(name) + end for name, end in pairs], dtype=object
        )
    return Annotation(own.ids, pd.concat([own.table, table], axis=1), names)


def _name_column(table: pd.DataFrame) -> pd.Series | None:
    keys = [re.sub(r"\W", "_", str(name).lower()) for name in table.columns]
    return next((table.iloc[:, keys.index(name)] for name in _NAME_COLUMNS if name in keys), None)

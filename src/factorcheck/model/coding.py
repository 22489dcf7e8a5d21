"""How annotation of the samples becomes the numeric columns of a model's covariates."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from factorcheck.core.errors import InputError, counted, listing
from factorcheck.core.ids import as_ids, as_text, has_ids
from factorcheck.model.arguments import order_like, refuse_default_index
from factorcheck.model.data import Data
from factorcheck.model.frames import as_pandas

#: Text with more distinct values than this for each sample is an id.
ID_LIKE = 0.8
#: How R and spreadsheets write a missing value.
MISSING_WORDS = ("", "na", "n/a", "#n/a", "nan", "null", "<na>")
#: Missing among numbers, but among words a salt and a genotype.
ALSO_LEVELS = ("Na", "Null")
#: Numbers that repeat are only categories in a column whose name ends in one of these words.
_CODE_NAME = re.compile(
    r"(?<![a-z])(batch|plate|run|lane|donor|patient|subject|site|center|centre|group|type|subtype|cluster"
    r"|leiden|louvain|code|id)s?[\W_]*(id|no|number)?$",
    re.IGNORECASE,
)


def is_named_as_code(name: str) -> bool:
    """Whether a column's name says that its numbers are labels."""
    return bool(_CODE_NAME.search(name))


def are_codes(name: str, numbers: pd.Series) -> bool:
    """Whether numbers only label categories, as those of a column called 'batch' do."""
    return is_named_as_code(name) and numbers.nunique() <= numbers.count() / 2


@dataclass(frozen=True)
class Coding:
    """One covariate. Its columns are centred, so that the intercepts describe the average sample."""

    name: str
    #: The levels of a category. Each but the first has a 0/1 column. None for a number, which has one column.
    levels: list[str] | None
    #: What is taken from each column: its mean in the fit.
    centres: list[float]
    #: Whether the fit's metadata had a column of this name with other values, as new metadata may too.
    differs_from_metadata: bool = False

    @classmethod
    def trained(cls, name: str, values: pd.Series, used: Any) -> "Coding":
        """From the `used` samples. Text, booleans, categoricals and numbered batches are categories."""
        own, levels = values[used], None
        _require_known(name, own)
        is_number = pd.api.types.is_numeric_dtype(own := own.infer_objects()) and own.dtype.kind != "b"
        # Between two codes, a slope is their difference already.
        if is_number and own.nunique() > 2 and are_codes(name, own):
            levels = _labels(sorted(own.unique()))
        elif not is_number:
            is_ordered = isinstance(own.dtype, pd.CategoricalDtype)
            found = _labels(own.cat.remove_unused_categories().cat.categories if is_ordered else own.unique())
            levels = list(dict.fromkeys(found if is_ordered else sorted(found)))
            if len(levels) > max(len(own) // 2, 2):
                raise InputError(
                    f"The covariate {name!r} has {len(levels):,} levels ({listing(levels, 3)}) among "
                    f"{len(own):,} samples, too many to give each an effect. If it is a number or a date, "
                    "convert it to numbers. If it is an id, leave it out."
                )
        uncentred = cls(name, levels, [0.0] * (1 if levels is None else len(levels) - 1))
        return cls(name, levels, uncentred.code(own).mean().tolist())

    @property
    def columns(self) -> list[str]:
        """The names of its columns."""
        return [self.name] if self.levels is None else [f"{self.name}[{own}]" for own in self.levels[1:]]

    def code(self, values: pd.Series) -> pd.DataFrame:
        """Samples x its columns."""
        _require_known(self.name, values)
        if self.levels is None:
            numbers = pd.to_numeric(values.astype(object), errors="coerce").to_numpy(float)[:, None]
            if (unusable := ~np.isfinite(numbers[:, 0])).any():
                raise InputError(
                    f"The covariate {self.name!r} is a number, but the samples "
                    f"{listing(values.index[unusable], 3)} have {listing(values[unusable], 3)}. Correct them."
                )
        else:
            codes, distinct = pd.factorize(values)
            labels = pd.Index(_labels(distinct))
            places = pd.Index(self.levels).get_indexer(labels)
            if (places < 0).any():
                raise InputError(
                    f"The covariate {self.name!r} has the levels {listing(labels[places < 0])}, whose "
                    f"effects the model does not know: it was fitted to {listing(self.levels, 10)}. Refit "
                    "with these samples, or label them with the known level that they are most like."
                )
            numbers = places[codes][:, None] == np.arange(1, len(self.levels))
        return pd.DataFrame(numbers - np.array(self.centres), values.index, self.columns)


def annotation(given: Any, data: Data, expected: Sequence[str] = ()) -> pd.DataFrame:
    """`covariates` as a table along `data.samples`, from the names of metadata columns or from a table.

    Columns without names take the `expected` ones, if they are as many.
    """
    if isinstance(given, str) or (isinstance(given, list | tuple | pd.Index) and _are_names(given, data)):
        names, metadata = (
            [given] if isinstance(given, str) else list(given),
            data.metadata.rename(columns=str),
        )
        if lacking := [name for name in names if name not in metadata.columns]:
            found = f"has {listing(metadata.columns, 20)}" if len(metadata.columns) else "is empty"
            raise InputError(
                f"The covariates {listing(lacking)} are needed, but the metadata {found}. Read the data with "
                "`metadata` (--metadata), or pass `covariates` as a table by sample."
            )
        return metadata[list(dict.fromkeys(names))]
    refuse_default_index(given := as_pandas(given), data.samples, "Covariates")
    if not isinstance(given, pd.Series | pd.DataFrame | Mapping | np.ndarray | list | tuple):
        raise InputError("`covariates` takes the names of metadata columns, or a pandas table by sample.")
    table = pd.DataFrame(dict(given) if isinstance(given, Mapping) else given)
    if not has_ids(table.columns):
        numbered = [f"covariate{number + 1}" for number in range(table.shape[1])]
        table = table.set_axis(list(expected) if len(expected) == len(numbered) else numbered, axis=1)
    ids = as_ids(table.index, "Covariates: sample ids")
    if table.shape[1] and not has_ids(ids):
        data.require_one_order("covariates")
    order = order_like(ids, data.samples, "Covariates", "sample")
    return table.iloc[order].set_axis(data.samples).rename(columns=str)


def coded(codings: Iterable[Coding], table: pd.DataFrame, used: Any) -> pd.DataFrame:
    """The columns of all covariates. Samples that are not `used` have no data, and count as average."""
    columns = pd.concat([own.code(table[own.name][used]) for own in codings], axis=1)
    values = np.zeros((len(table), columns.shape[1]))
    values[used] = columns.to_numpy()
    return pd.DataFrame(values, table.index, columns.columns)


def _are_names(given: Any, data: Data) -> bool:
    """Text that repeats, with one for each sample, is labels."""
    is_text = all(isinstance(name, str) for name in given)
    return is_text and not len(set(given)) < len(given) == len(data.samples)


def _labels(values: Iterable[Any]) -> list[str]:
    return [as_text(value) for value in values]


def _require_known(name: str, values: pd.Series) -> None:
    if values.hasnans:
        lacking = values.index[values.isna()]
        raise InputError(
            f"The covariate {name!r} is missing for {counted(len(lacking), 'sample')}: "
            f"{listing(lacking, 3)}. "
            'Fill it in (a category can have a level such as "unknown"), or leave those samples out.'
        )

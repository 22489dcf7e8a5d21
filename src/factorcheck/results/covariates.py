"""What is known about the samples, as numbers or categories that can be tested."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from factorcheck.core.errors import InputError, listing
from factorcheck.core.ids import as_text
from factorcheck.core.numerics import ratio
from factorcheck.core.types import Array
from factorcheck.model.coding import ALSO_LEVELS, ID_LIKE, MISSING_WORDS, are_codes
from factorcheck.study.aligned import AlignedView, Study

LEAST_SAMPLES = 5
#: Whole numbers with this few distinct values are tested as categories too, since they may be codes.
MOST_CODES = 12
#: Rows that were normalised to one total, or centred, differ in depth by this much of the entries' size.
DEPTH_ROUNDING = 1e-6
#: How clinical tables say that an event was seen, or that follow-up ended without one.
EVENT_WORDS = dict.fromkeys(("1", "true", "t", "yes", "y", "event", "dead", "died", "deceased"), 1.0)
EVENT_WORDS |= dict.fromkeys(("0", "false", "f", "no", "n", "censored", "alive", "living"), 0.0)


class Covariate(NamedTuple):
    """Numbers, or the codes of categories, for each sample; NaN where unknown."""

    name: str
    source: str
    statistic: str
    values: Array
    #: The categories that the codes stand for.
    levels: tuple[str, ...] = ()
    #: For a censored time, whether each sample's ended in an event.
    events: Array | None = None

    @classmethod
    def of_categories(cls, name: str, column: pd.Series) -> "Covariate":
        """From a column that `typed` gave."""
        codes, levels = pd.factorize(column)
        return cls(name, "metadata", "eta2", np.where(codes < 0, np.nan, codes), tuple(map(as_text, levels)))


def sample_metadata(study: Study) -> pd.DataFrame:
    """The metadata along the study's samples."""
    metadata = study.data.metadata
    if not metadata.shape[1]:
        return pd.DataFrame(index=study.samples)
    return study.along_samples(metadata)


def named_column(metadata: pd.DataFrame, name: object, argument: str) -> pd.Series:
    """The column that an argument names, as `typed` reads it."""
    if not isinstance(name, str) or name not in metadata.columns:
        found = f"has {listing(metadata.columns, 20)}" if metadata.shape[1] else "is empty"
        raise InputError(f"`{argument}` names the column {name!r}, but the metadata {found}.")
    return typed(metadata[name])


def censored_time(metadata: pd.DataFrame, survival: object) -> Covariate:
    """From the names of a column of times and one of events."""
    if not isinstance(survival, tuple | list) or len(survival) != 2:
        raise InputError(f"`survival` names two metadata columns, (time, event), not {survival!r}.")
    times, status = (named_column(metadata, name, "survival") for name in survival)
    if times.dtype.kind != "f" or (times < 0).any() or metadata[survival[0]].dtype.kind == "M":
        raise InputError(f"`survival`: the first column, {survival[0]!r}, must hold durations of 0 or more.")
    # cBioPortal writes '1:DECEASED'.
    words = status.astype(object).map(lambda value: as_text(value).split(":")[0].lower(), na_action="ignore")
    events = words.map(EVENT_WORDS).astype(float)
    if len(unknown := status[status.notna() & events.isna()].map(as_text).unique()):
        raise InputError(
            f"`survival`: the second column, {survival[1]!r}, holds {listing(unknown)}. "
            "Write 1 or TRUE for an event, and 0 or FALSE for a censored time."
        )
    known = times.where(events.notna()).to_numpy()
    return Covariate(survival[0], "metadata", "cox", known, events=events.to_numpy() == 1)


def depth_label(view: AlignedView) -> str:
    """Only counts have a depth. The mean of other data, such as viabilities, goes by its own name."""
    return f"{'depth' if view.summary.is_counts and view.summary.highest > 1 else 'mean'} ({view.name})"


def technical_covariates(study: Study, kept: Array) -> list[Covariate]:
    """Each view's depth (the mean of a sample's observed entries) and missingness, where they vary."""
    found = []
    for name, view in study.views.items():
        summary = view.summary
        depth = study.by_sample(view, ratio(summary.row_total, summary.row_count))
        missing = study.by_sample(view, 1 - summary.row_count / len(view.features), 1.0)
        size = np.sqrt(summary.overall.raw_ss.sum() / max(summary.row_count.sum(), 1))
        for label, source, values, least in (
            (depth_label(view), "depth", depth, DEPTH_ROUNDING * size),
            (f"missingness ({name})", "missingness", missing, 0),
        ):
            known = values[~np.isnan(values)]
            if len(known) and np.ptp(known) > least:
                found.append(Covariate(label, source, "spearman", values[kept]))
    return found


def metadata_covariates(metadata: pd.DataFrame) -> tuple[list[Covariate], dict[str, str]]:
    """The usable columns of the metadata, and why each of the others is not."""
    found, skipped = [], {}
    for label, given in metadata.items():
        name, column = str(label), typed(given)
        known, distinct = column.count(), column.nunique()
        is_number, repeats = column.dtype.kind == "f", distinct <= known / 2
        if known < LEAST_SAMPLES:
            skipped[name] = f"fewer than {LEAST_SAMPLES} samples have a value"
        elif distinct < 2:
            skipped[name] = "every sample has the same value"
        elif not is_number and distinct > ID_LIKE * known:
            skipped[name] = "nearly every sample has its own value, as with an id"
        else:
            only_codes = not is_number or distinct == 2 or are_codes(name, column)
            if not only_codes:
                found.append(Covariate(name, "metadata", "spearman", column.to_numpy()))
            if only_codes or (repeats and distinct <= MOST_CODES and (column.dropna() % 1 == 0).all()):
                found.append(Covariate.of_categories(name, column))
    return found, skipped


def typed(column: pd.Series) -> pd.Series:
    """Floats for numbers and times, text for anything else."""
    if isinstance(column.dtype, pd.PeriodDtype):
        column = column.dt.to_timestamp()
    if column.dtype.kind in "mM":
        return (column - column.min()).dt.total_seconds().astype(float)
    if column.dtype.kind in "iuf":
        numbers = column.astype(float)
        return numbers.where(np.isfinite(numbers))
    text = column.astype(object).map(str, na_action="ignore").astype("string").str.strip()
    is_missing = text.str.lower().isin(MISSING_WORDS)
    has_words = pd.to_numeric(text[~is_missing].dropna(), errors="coerce").hasnans
    text = text.mask(is_missing & ~(text.isin(ALSO_LEVELS) & has_words))
    if isinstance(column.dtype, pd.CategoricalDtype) or not text.count():
        return text
    if text.str.match(r"\d{4}-\d\d-\d\d").all():
        read = pd.to_datetime(text, format="ISO8601", errors="coerce", utc=True)
    else:
        read = pd.to_numeric(text, errors="coerce")
    return typed(read) if read.count() == text.count() else text

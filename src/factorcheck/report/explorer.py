"""The scatter of samples whose axes and colour the reader picks."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from factorcheck.core.text import printable
from factorcheck.plot.charts.meaning import drawn_samples, scatter
from factorcheck.plot.sample_values import SampleValues, axis_of, colour_of, is_categorical
from factorcheck.plot.sources import leading_factors, sentences, short
from factorcheck.report.blocks import bulky_json, packed
from factorcheck.report.content import Content
from factorcheck.results.followed import of_scores

#: What the scatter offers.
SCATTER_SAMPLES, SCATTER_FACTORS, SCATTER_COLUMNS, SCATTER_VIEWS, SCATTER_MAPS = 1500, 30, 12, 4, 4


@dataclass(frozen=True)
class Explorer:
    """A scatter of samples whose axes and colour the reader picks."""

    kind: ClassVar[str] = "explorer"
    anchor: ClassVar[str] = "score_scatter"
    note: str
    #: The names of what can be an axis, of the maps, and by heading of what can be a colour.
    axes: dict[int, str]
    maps: dict[int, str]
    colours: dict[str, dict[int, str]]
    #: What is chosen at first.
    chosen: dict[str, int]
    #: The metadata columns that it holds.
    annotation: list[str]
    json: str


def explorer(result: Content) -> Explorer | None:
    """None unless there are two factors or a map. Of views with their own scores, it shows the first."""
    values, study = SampleValues(result), result.variance.study
    leading = [name for name in leading_factors(result.variance) if name in values.factors][:SCATTER_FACTORS]
    factors, maps = [name for name in values.factors if name in leading], list(values.maps)[:SCATTER_MAPS]
    if len(factors) < 2 and not maps:
        return None
    related = of_scores(result.covariates, values.view)
    related = related[(related["source"] == "metadata") & (related["statistic"] != "cox")]
    best = related.drop_duplicates("covariate").head(SCATTER_COLUMNS)
    technical = [
        f"{what} ({view})" for what in ("depth", "excess") for view in list(study.views)[:SCATTER_VIEWS]
    ]
    groups = {
        "Annotation": [values.get(row.covariate, row.statistic == "eta2") for row in best.itertuples()],
        "Depth and misfit": list(map(values.get, technical)),
        "Factors": list(map(values.get, factors)),
        "": [values.get(axis) for name in maps for axis in values.maps[name]],
    }
    fields = [own for group in groups.values() for own in group]
    numbers = iter(range(len(fields)))
    names = {
        heading: {next(numbers): printable(own.name, 40) for own in group}
        for heading, group in groups.items()
    }
    map_axes = list(names.pop(""))
    by_name = dict(zip(factors, names["Factors"], strict=True))
    x, y = (by_name[name] for name in leading[:2]) if len(factors) > 1 else map_axes[:2]
    is_drawable = np.isfinite(fields[x] + fields[y]).to_numpy()
    if not is_drawable.any():
        return None
    places, note = drawn_samples(is_drawable, SCATTER_SAMPLES)
    figure = scatter(
        study.samples[places], fields[x].iloc[places], fields[y].iloc[places], fields[0].iloc[places]
    )
    content = {
        "spec": figure.spec(),
        "leastWidth": figure.least_width,
        "samples": short(study.samples[places]),
        "fields": [_field(own, places) for own in fields],
    }
    own_scores = (
        "" if study.model.has_common_scores else f"The scores are those of {printable(values.view, 24)}."
    )
    return Explorer(
        sentences(
            note, own_scores, "Grey has no value. Excess is a sample's loss over what the model expects."
        ),
        names["Factors"],
        dict(zip(map_axes[::2], short(maps), strict=True)),
        {heading: own for heading, own in names.items() if own},
        {"x": x, "y": y},
        short(best["covariate"]),
        bulky_json(content),
    )


def _field(values: pd.Series, places: Any) -> dict[str, Any]:
    shown = values.iloc[places]
    codes, colour = colour_of(shown)
    field = {"name": printable(values.name, 40), "colour": colour}
    if is_categorical(values):
        labels = shown.astype(object).fillna("no value")
        return field | {"values": packed(pd.Series(codes), 3), "labels": packed(labels, 3)}
    # Coordinates may lie far from zero, so digits count from the spread.
    size, spread = np.nanmax(np.abs([0, *shown])), shown.std()
    digits = 3 + int(np.log10(size / spread)) if spread > 0 else 3
    return field | {"values": packed(shown, digits), "axis": axis_of(shown, "")}

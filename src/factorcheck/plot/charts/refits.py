"""Charts of what refitting showed: the rank curve and stability."""

from typing import Any

import numpy as np

from factorcheck.model.model import Model
from factorcheck.plot import encodings as vl
from factorcheck.plot import forms
from factorcheck.plot.figure import Figure, chart
from factorcheck.plot.sources import (
    MOST_FACTORS,
    MOST_VIEWS,
    cut_note,
    sentences,
    short,
    study_of,
    wrong_result,
)
from factorcheck.plot.style import INK, SPECIFIC, VIEW_COLOURS

MOST_RANKS = 100


@chart("refits")
def rank_curve(choice: Any) -> Figure:
    """Held-out and training error against the rank, from the result of `choose_rank`."""
    if not hasattr(choice, "still_falling"):
        raise wrong_result(choice, "choose_rank")
    table = choice.table.reset_index()
    # Each rank has a row for every view, and then the pooled one.
    ranks = table["rank"].unique()
    names = list(table["view"][: len(table) // len(ranks)])
    views = names[:-1][:MOST_VIEWS] if len(names) > 2 else []
    place = table.index.to_numpy() % len(names)
    table = table.assign(
        line=np.where(place == len(names) - 1, len(views), np.where(place < len(views), place, -1)),
        view=short(table["view"]),
        low=table["heldout_error"] - table["standard_error"],
        high=table["heldout_error"] + table["standard_error"],
    )
    step = -(-len(ranks) // MOST_RANKS)
    table = table[(table["line"] >= 0) & table["rank"].isin([*ranks[::step], choice.best])]
    is_pooled = f"datum.line == {len(views)}"
    pooled = table[table["line"] == len(views)]
    x = vl.whole("rank", "rank", vl.extent(ranks), "d")
    domain = vl.extent(table["heldout_error"], pooled[["low", "high", "training_error"]])
    y = vl.percentage("heldout_error", "held-out error / that of the means", domain)
    colour = vl.key("line", [*views, "all views" if views else names[0]], [*VIEW_COLOURS[: len(views)], INK])
    tip = vl.tooltip("view", rank="d", heldout_error=".2%", standard_error=".2%", training_error=".2%")
    training = {"x": x, "y": y | vl.column("training_error")}
    layers = [
        vl.reference("x", int(choice.best)),
        vl.layer("line", training, is_pooled, color=INK, strokeDash=[4, 3], strokeWidth=1),
        vl.layer("rule", vl.span(x, y, "low", "high"), is_pooled, color=INK),
        *forms.joined_points({"x": x, "y": y, "color": colour, "tooltip": tip}),
    ]
    note = sentences(
        "Bars: one standard error. Dashed: the training error.",
        "The curve is still falling at the largest rank tried." if choice.still_falling else "",
        f"The first {MOST_VIEWS} views." if len(names) > MOST_VIEWS + 1 else "",
        f"One rank in {step} is drawn." if step > 1 else "",
    )
    return Figure(f"Error against rank: {choice.best} is chosen", note, table, layers, 340, 200)


@chart("refits")
def stability(result: Any) -> Figure:
    """Each factor's reproducibility over refits, beside chance, from the result of `stability`."""
    if not hasattr(result, "refits"):
        raise wrong_result(result, "stability")
    table = result.factors.head(MOST_FACTORS).rename(columns={"reproducibility": "value"})
    table["colour"] = np.where(table["stable"], SPECIFIC, "#d5d9df")
    note = sentences(
        "Grey factors are not stable." if not table["stable"].all() else "",
        cut_note(MOST_FACTORS, len(result.factors), "The first {} factors."),
    )
    return forms.bars_against_chance(
        "Reproducibility of each factor", table, "reproducibility", note, reach=1
    )


@chart("refits")
def support(result: Any) -> Figure:
    """How steadily each programme of a consensus NMF recurs over its starts, from a `Model` or its check."""
    title, own = (
        "Support of each programme",
        (result if isinstance(result, Model) else study_of(result).model).support,
    )
    if own is None:
        return Figure(title, "The model is no consensus of several starts.")
    note = sentences(
        "At 1, every start found the same programme.",
        cut_note(MOST_FACTORS, len(own), "The first {} factors."),
    )
    table = own.head(MOST_FACTORS).to_frame("value").assign(chance=np.nan)
    return forms.bars_against_chance(title, table, "support", note, reach=1)


@chart("refits")
def sharing_against_chance(result: Any) -> Figure:
    """The shared share beside what shuffled views give, from the result of `stability`."""
    if not hasattr(result, "refits"):
        raise wrong_result(result, "stability")
    title, sharing = "The shared share against shuffled views", result.sharing.tail(MOST_VIEWS + 1)
    if sharing.empty:
        return Figure(title, "No views were shuffled.")
    table = sharing.rename(columns={"shared_share": "value"})
    note = cut_note(len(sharing), len(result.sharing), "The last {} rows.")
    return forms.bars_against_chance(title, table, "shared share", note, as_percent=True)

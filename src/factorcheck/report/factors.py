"""A card for each factor: its shares, markers, gene sets and annotation."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache, cached_property, partial
from typing import Any, ClassVar, NamedTuple

import numpy as np
import pandas as pd
from markupsafe import Markup

from factorcheck.checks.kinds import KINDS
from factorcheck.core.text import percent, printable, probability
from factorcheck.plot.charts.meaning import scores_as_tested, set_label
from factorcheck.plot.sample_values import SampleValues
from factorcheck.plot.sources import by_factor, leading_factors, short, whole_of
from factorcheck.plot.style import view_colours
from factorcheck.report.blocks import Chart
from factorcheck.report.content import Content
from factorcheck.results.followed import SIGNIFICANT, contrast_text, followed

MOST_CARDS, OPEN_CARDS = 50, 2
#: On one card: views with shares, views with markers, markers in each direction, gene sets and covariates.
CARD_VIEWS, MARKER_VIEWS, CARD_MARKERS, CARD_SETS, CARD_COVARIATES = 6, 3, 10, 3, 3
GIST_MARKERS = 4
#: A marker this far below the view's first is too weak to name a factor by.
LEAST_OF_FIRST = 1 / 3
#: A factor follows weakly what holds under a quarter of its variance.
WEAK = 0.25
_CODE = r"(?i)[-\d.]+|true|false|yes|no"


class Share(NamedTuple):
    """A factor's share of one view, and the length of its bar in percent."""

    view: str
    text: str
    whole: str
    colour: str
    length: float


@dataclass(frozen=True)
class FactorCard:
    """All that is known of one factor."""

    kind: ClassVar[str] = "factor"
    anchor: str
    name: str
    #: The line that shows while the card is closed.
    size: str
    gist: list[str]
    shares: list[Share]
    #: Headings, each with its lines.
    facts: dict[str, list[str]]
    #: The number, level and title of each finding that names it.
    findings: Sequence[tuple[int, str, str]]
    picture: Chart | None
    #: The metadata column in the picture, if it shows one.
    annotation: str
    is_open: bool


@dataclass
class FactorCards:
    """Makes the cards of one result."""

    result: Content
    stability: Any = None

    def __iter__(self) -> Iterator[FactorCard]:
        factors = self.result.variance.study.model.factors
        leading = leading_factors(self.result.variance)[:MOST_CARDS]
        return (self._card(name, factors.index(name), place) for place, name in enumerate(leading))

    @cached_property
    def _shares(self) -> pd.DataFrame:
        return by_factor(self.result.variance, "headline_share")

    def _card(self, factor: str, k: int, place: int) -> FactorCard:
        result, variance = self.result, self.result.variance
        own, is_active = self._shares.iloc[k], by_factor(variance, "active").iloc[k].astype(bool)
        views = list(own.sort_values(ascending=False, kind="stable").index)
        active = [view for view in views if is_active[view]][:MARKER_VIEWS]
        longest, colours = (
            max(np.nan_to_num(self._shares.to_numpy()).max(), 1e-9),
            view_colours(variance.study),
        )
        shares = [
            Share(printable(view, 24), percent(share), whole_of(variance, view), colours[view], length)
            for view, share, length in zip(
                own.index, own, (100 * own / longest).clip(0).fillna(0).round(), strict=True
            )
            if view in views[:CARD_VIEWS]
        ]
        markers = {view: self._markers(factor, view) for view in active or views[:1]}
        sets, (follows, picture, annotation) = self._sets(factor, active), self._follows(factor, views[0], k)
        facts = {
            "Markers": [line for view, own in markers.items() for line in self._marker_lines(view, own)],
            "Gene sets": ([line for _, line in sets] or self._no_sets(factor, active))
            + self._untested(active),
            "Follows": [line for _, line in follows],
            "Stability": self._stability(factor),
        }
        each = GIST_MARKERS // min(len(markers), 2)
        gist = [", ".join(name for own in list(markers.values())[:2] for name in _first_names(own, each))]
        gist += [name for name, _ in [own for own in sets if own[0]][:1] + follows[:1]]
        findings = [
            (number, finding.level, KINDS[finding.kind].title)
            for number, finding in enumerate(result.findings, 1)
            if factor in finding.factors
        ]
        size = percent(own[views[0]]) + (f" of {printable(views[0], 16)}" if len(views) > 1 else "")
        facts = {heading: lines for heading, lines in facts.items() if lines}
        gist = list(filter(None, gist)) if active else ["no stronger than noise"]
        name = printable(factor, 40)
        return FactorCard(
            f"factor-{k + 1}",
            name,
            size,
            gist,
            shares,
            facts,
            findings,
            picture,
            annotation,
            place < OPEN_CARDS,
        )

    def _markers(self, factor: str, view: str) -> pd.DataFrame:
        table = self.result.markers
        own = table[(table["factor"] == factor) & (table["view"] == view)]
        return own[own["effect"].abs() >= LEAST_OF_FIRST * own["effect"].abs().max()]

    def _marker_lines(self, view: str, own: pd.DataFrame) -> Iterator[str]:
        where = [printable(view, 24)] if len(self._shares.columns) > 1 else []
        is_additive = self.result.meaning.effects[view].is_additive
        for is_up, side in reversed(list(own.groupby(own["effect"] > 0))):
            label = ", ".join(where if is_additive else [*where, "up" if is_up else "down"])
            names = ", ".join(short(side["name"].head(CARD_MARKERS), 32))
            yield _labelled(label, names) if label else names

    def _sets(self, factor: str, views: list[str]) -> list[tuple[str, str]]:
        """The name of each leading set, if it can name the factor; and its line."""
        table = self.result.enrichment
        own = table[(table["q"] < SIGNIFICANT) & (table["factor"] == factor) & table["view"].isin(views)]
        found = []
        # A programme is named by what it has, not by what it lacks.
        additive = [view for view in views if self.result.meaning.effects[view].is_additive]
        own = own.assign(is_lacking=own["view"].isin(additive) & (own["direction"] == "down"))
        for row in own.sort_values(["is_lacking", "p"]).head(CARD_SETS).itertuples():
            name = f"{printable(set_label(row.set), 50)} {row.direction}"
            where = f" in {printable(row.view, 24)}" if len(self.result.meaning.members) > 1 else ""
            found.append(
                (
                    "" if row.is_lacking else name,
                    _labelled(
                        f"{name}{where}", f"q {probability(row.q)}; {printable(row.leading_features, 80)}"
                    ),
                )
            )
        return found

    def _no_sets(self, factor: str, views: list[str]) -> list[str]:
        table = self.result.enrichment
        own = table[(table["factor"] == factor) & table["view"].isin(views)].sort_values("p", kind="stable")
        return [
            f"None at an FDR of {SIGNIFICANT:.0%}. The nearest is {printable(set_label(row.set), 50)} "
            f"{row.direction} (q {row.q:.2g})."
            for row in own.head(1).itertuples()
        ]

    def _untested(self, views: list[str]) -> list[str]:
        tested = self.result.meaning.members
        names = ", ".join(short((view for view in views if view not in tested), 24))
        return [f"Not tested in {names}: too few features matched."] if tested and names else []

    def _follows(self, factor: str, view: str, k: int) -> tuple[list[tuple[str, str]], Chart | None, str]:
        """What the scores follow, each in a few words and in a line; and the first's picture and column."""
        study = self.result.variance.study
        related = self._related("" if study.model.has_common_scores else view)
        related = related[related["name"] == factor].drop_duplicates("covariate")
        related = related.sort_values("source", key=lambda own: own != "metadata", kind="stable")
        related = pd.concat([related.head(CARD_COVARIATES), related[related["statistic"] == "cox"]])
        found, picture, annotation = [], None, ""
        for row in related.drop_duplicates("covariate").itertuples():
            name, by = printable(row.covariate, 40), None
            if self.result.redact is None and row.statistic != "cox" and row.source != "missingness":
                values = self._values("" if study.model.has_common_scores else view)
                by = values.get(row.covariate, row.statistic == "eta2")
                if picture is None:
                    picture = Chart(f"scores_by-{k + 1}", scores_as_tested(values, row, by))
                    annotation = name if row.source == "metadata" else ""
            gist = f"weakly follows {name}" if 0 < row.held < WEAK else f"follows {name}"
            if row.statistic == "eta2":
                is_quotable = by is not None and row.high in by.cat.categories
                place = "where it is" if re.fullmatch(_CODE, row.high) else "in"
                how = f"highest {place} {printable(row.high)}; " if is_quotable else ""
                gist += f" ({how[:-2]})" if is_quotable else ""
                how += f"η² {row.effect:.2f}"
            elif row.statistic == "cox":
                how = f"hazard ratio {np.exp(row.effect):.2f} per SD"
            else:
                how = f"{'rises' if row.effect > 0 else 'falls'} with it; rho {row.effect:.2f}"
            found.append((gist, _labelled(name, f"{how}, q {probability(row.q)}{contrast_text(row)}")))
        if not found and (self.result.covariates["source"] == "metadata").any():
            found = [("", "None of the annotation, beyond a weak effect.")]
        return found, picture, annotation

    @cached_property
    def _related(self) -> Any:
        return cache(partial(followed, self.result.covariates))

    @cached_property
    def _values(self) -> Any:
        return cache(lambda view: SampleValues(self.result, view or None))

    def _stability(self, factor: str) -> list[str]:
        lines, support = [], self.result.variance.study.model.support
        if self.stability is not None and factor in self.stability.factors.index:
            own = self.stability.factors.loc[factor]
            verdict = "Stable" if own["stable"] else "Not stable"
            lines.append(
                f"{verdict}: reproducibility {own['reproducibility']:.2f}, chance {own['chance']:.2f}"
            )
        if support is not None:
            lines.append(f"Support over the starts of the fit: {support[factor]:.2f} of 1")
        return lines


def _first_names(markers: pd.DataFrame, most: int) -> list[str]:
    """Those that go the way of the first; and of a drug's several doses, only one."""
    is_up = (markers["effect"] > 0).to_numpy()
    own = markers[is_up == is_up[:1]]
    names = own["name"].astype(str)
    stems = names.where(names == own["feature"], names.str.replace(r"_\d+$", "", regex=True))
    return short(names[~stems.duplicated()].head(most), 22)


def _labelled(label: str, text: str) -> str:
    return Markup('<span class="label">{}:</span> {}').format(label, text)

"""Which charts and tables each section of the page has."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import combinations, islice
from math import comb
from typing import Any

from factorcheck.core.text import printable
from factorcheck.plot.charts import CHARTS
from factorcheck.plot.charts.ordered import along_of
from factorcheck.plot.sources import cut_note, sentences, wholes_of
from factorcheck.plot.style import view_colours
from factorcheck.report import tables
from factorcheck.report.blocks import Block, Chart, Group, Remarks, Section
from factorcheck.report.content import Content
from factorcheck.report.explorer import Explorer, explorer
from factorcheck.report.factors import MOST_CARDS, FactorCard, FactorCards
from factorcheck.report.privacy import POOLED_BLOCKS
from factorcheck.results.residuals.ordered import Along
from factorcheck.study.redaction import LEAST_POOLED

MOST_PAIRS = 6
#: The rows of a searchable table, other than that of features.
MOST_ROWS = 6000


def anchor_of(result: Content, name: str, view: str) -> str:
    """The id of a view's block. It holds the view's number, never its name."""
    return f"{name}-{result.variance.views.index.get_loc(view) + 1}"


def _is_pooled(block: Block) -> bool:
    """A factor's card leaves out its own picture."""
    return block.kind == "factor" or block.anchor.partition("-")[0] in POOLED_BLOCKS


@dataclass
class Sections:
    """Builds the sections at any level of detail, making each chart once."""

    result: Content
    rank: Any = None
    stability: Any = None
    _charts: dict[str, Chart] = field(default_factory=dict)

    @cached_property
    def along(self) -> dict[str, Along]:
        """The patterns along the features of each view that has positions."""
        return {view: along_of(self.result, view) for view in self.result.positions}

    def build(self, most_views: int, most_features: int) -> list[Section]:
        """With charts for `most_views` views, those with findings first, and rows for `most_features`."""
        most_rows = min(most_features // 4, MOST_ROWS)
        names = list(self.result.variance.views.index)
        named = [view for finding in self.result.findings for view in finding.views[:1] if view in names]
        chosen = list(dict.fromkeys([*named, *names]))[:most_views]
        views = [name for name in names if name in chosen]
        cut = f"{len(views)} of the {len(names):,} views have charts of their own here; fc.plot draws any."
        cut = cut if len(views) < len(names) else ""
        sections = [
            *self._factors(most_rows, most_views),
            self._variation(views, cut),
            *self._sharing(views),
            self._samples(views, cut, most_rows, most_features),
            self._residuals(views, cut),
            self._covariates(most_rows),
            *self._refits(),
            self._inputs(),
        ]
        return [self._with_appended(section, views) for section in sections]

    def _with_appended(self, section: Section, views: list[str]) -> Section:
        names = [name for name, entry in CHARTS.items() if entry.append and entry.section == section.anchor]
        groups = [*section.groups, Group(self._draw(*names, views=views))]
        if self.result.redact is not None:
            groups = [replace(group, blocks=list(filter(_is_pooled, group.blocks))) for group in groups]
        return replace(section, groups=groups)

    @cached_property
    def cards(self) -> list[FactorCard]:
        """One for each factor."""
        return (
            [] if self.result.variance.study.model.parts else list(FactorCards(self.result, self.stability))
        )

    @cached_property
    def explorer(self) -> Explorer | None:
        """The scatter of samples, if the page has one."""
        return None if self.result.redact or self.result.variance.study.model.parts else explorer(self.result)

    @property
    def annotation(self) -> list[str]:
        """The metadata columns of which the page holds samples' values."""
        pictured = [card.annotation for card in self.cards if card.annotation]
        return list(dict.fromkeys([*(self.explorer.annotation if self.explorer else []), *pictured]))

    def _factors(self, most_rows: int, most_views: int) -> list[Section]:
        result, model = self.result, self.result.variance.study.model
        if model.parts:
            return []
        sets = list(result.meaning.members)[:most_views] if len(result.enrichment) else []
        whole: list[Block] = [
            tables.markers(result, most_rows // 2),
            *(self._chart("enrichment", view) for view in sets),
        ]
        whole.append(tables.gene_sets(result, most_rows // 4))
        groups = [
            Group(self.cards),
            Group([self.explorer] if self.explorer else []),
            Group(whole, "All markers and gene sets" if sets else "All markers", is_folded=True),
        ]
        lead = f"What each one is, with its share of the {wholes_of(result.variance)}."
        lead = sentences(lead, cut_note(MOST_CARDS, len(model.factors), "The largest {}."))
        return [Section("factors", "Factors", lead, groups, is_open=True)]

    def _chart(self, name: str, *views: str, **options: Any) -> Chart:
        anchor = name
        for view in views:
            anchor = anchor_of(self.result, anchor, view)
        anchor = "-".join([anchor, *(option for option in options.values() if isinstance(option, str))])
        if anchor not in self._charts:
            self._charts[anchor] = Chart(anchor, CHARTS[name].build(self.result, *views, **options))
        return self._charts[anchor]

    def _draw(self, *names: str, views: Sequence[str] = (), **options: Any) -> list[Block]:
        """The charts with these names. One that is of a single view is drawn for each of `views`."""
        return [
            self._chart(name, *own, **options)
            for name in names
            for own in ([[view] for view in views] if CHARTS[name].per_view else [[]])
        ]

    def _of_scores(self, name: str, views: list[str]) -> list[Block]:
        is_common = self.result.variance.study.model.has_common_scores
        return [self._chart(name)] if is_common else [self._chart(name, view) for view in views]

    def _inputs(self) -> Section:
        notes = self.result.notes
        remarks = tables.notes(notes[notes["level"] != "warning"], "notes", "Dropped, recovered or assumed")
        blocks = [*self._draw("coverage", "convergence"), tables.inputs(self.result), remarks]
        return Section("inputs", "Inputs", "What was paired, and what was left out.", [Group(blocks)])

    def _variation(self, views: list[str], cut: str) -> Section:
        study = self.result.variance.study
        shares = self._draw("explained", "factor_shares", "groups", views=views if study.groups else [])
        shares += [tables.variation(self.result), tables.known(self.result)]
        overlap = [*self._draw("reconciliation", views=views), tables.energies(self.result)]
        if len(study.factors) > 1:
            overlap += [self._chart("factor_shares", measure="energy_fraction"), self._chart("sequential")]
            if not study.model.parts:
                overlap += self._of_scores("score_correlation", views)
        groups = [Group(shares), Group(overlap, "How energies and shares reconcile", is_folded=True)]
        lead = sentences("What the model explains, in shares that add up.", cut)
        return Section("variation", "Shares", lead, groups, is_open=True)

    def _is_shown(self, pair: tuple[str, str]) -> bool:
        """An anonymised page pairs the features of two views only over enough samples."""
        study = self.result.variance.study
        if self.result.redact is None:
            return True
        first, second = (study.by_sample(own, own.summary.row_count, 0) > 0 for own in map(study.view, pair))
        return bool((first & second).sum() >= LEAST_POOLED)

    def _sharing(self, views: list[str]) -> list[Section]:
        variance = self.result.variance
        if len(variance.views) == 1:
            return []
        totals = self._draw("pooled", "sharing_threshold", "agreement")
        shown = islice(filter(self._is_shown, combinations(views, 2)), MOST_PAIRS)
        pairs = [self._chart("cross_covariances", *pair) for pair in shown]
        cut = cut_note(len(pairs), comb(len(variance.views), 2), ", for {} pairs of views")
        groups = [Group(totals), Group(pairs, f"Strongest cross-covariances{cut}")]
        return [Section("sharing", "Sharing", variance.sharing_rule, groups)]

    def _samples(self, views: list[str], cut: str, most_rows: int, most_features: int) -> Section:
        result = self.result
        samples = [*self._draw("sample_errors", views=views), tables.errors(result, "samples", most_rows)]
        features = [
            *self._draw("feature_errors", views=views),
            tables.errors(result, "features", most_features),
        ]
        groups = [Group(self._draw("error_map"), "Samples"), Group(samples), Group(features, "Features")]
        if not result.variance.study.model.parts:
            blocks = self._of_scores("scores", views) + self._draw("loadings", views=views)
            groups.append(Group([*blocks, tables.loadings(result, most_rows // 2)], "Scores and loadings"))
        lead = sentences("Who and what the model fits worst.", cut)
        return Section("samples", "Samples and features", lead, groups)

    def _view_residuals(self, view: str) -> Group:
        study = self.result.variance.study
        blocks = self._draw("by_fitted", views=[view])
        if study.view(view).sums.has_distribution:
            blocks.append(self._chart("quantiles", view))
        blocks += self._draw("structure", "divergence", "residual_map", "cosine_pairs", views=[view])
        if study.view(view).predictor.outliers is not None:
            blocks.append(self._chart("outlier_correction", view))
        if view in self.result.positions:
            along = self.along[view]
            blocks += self._draw("track", "autocorrelation", "error_track", views=[view], positions=along)
            blocks.append(tables.regions(anchor_of(self.result, "regions", view), along))
            blocks.append(tables.peaks(anchor_of(self.result, "peaks", view), along))
        return Group(blocks, printable(view, 60) if len(study.views) > 1 else "", view_colours(study)[view])

    def _residuals(self, views: list[str], cut: str) -> Section:
        together: list[Block] = [tables.residual_totals(self.result)]
        if len(self.result.variance.views) > 1:
            together += self._draw("joint_structure", "view_similarity")
            similarity = self.result.residuals.view_similarity
            closest = (similarity["rv"] - similarity["chance"]).dropna().nlargest(1)
            together += [self._chart("cosine_pairs", *pair) for pair in filter(self._is_shown, closest.index)]
        groups = [
            *map(self._view_residuals, views),
            Group(together, "All views" if len(together) > 1 else ""),
        ]
        lead = "What is left over, view by view. It describes the fit and tests nothing."
        return Section("residuals", "Residuals", sentences(lead, cut), groups)

    def _covariates(self, most_rows: int) -> Section:
        skipped = self.result.covariates.attrs.get("skipped", {})
        shown = islice(skipped.items(), tables.MOST_LINES)
        lines = [(printable(name, 40), printable(why, 200)) for name, why in shown]
        remarks = Remarks(
            "skipped", "Columns that were not tested", lines, cut_note(len(lines), len(skipped))
        )
        blocks = [*self._draw("covariates"), tables.covariates(self.result, most_rows), remarks]
        lead = "What the scores, the errors and the leftover structure follow."
        if not skipped and not (self.result.covariates["source"] == "metadata").any():
            lead += " No sample metadata were given, so only depth and missingness were tried."
        return Section("associations", "Covariates", lead, [Group(blocks)])

    def _refits(self) -> list[Section]:
        drawn = {
            "rank_curve": self.rank,
            "stability": self.stability,
            "sharing_against_chance": self.stability,
        }
        blocks: list[Block] = [
            Chart(name, CHARTS[name].build(own)) for name, own in drawn.items() if own is not None
        ]
        if self.result.variance.study.model.support is not None:
            blocks.append(self._chart("support"))
        for name, own in (("rank", self.rank), ("stability", self.stability)):
            if own is not None:
                notes = self.result.redacted(own.notes)
                new = notes[~notes["message"].isin(self.result.notes["message"])]
                blocks.append(tables.notes(new, f"{name}_notes", f"Notes on {name}"))
        section = Section("refits", "Rank and stability", "What refitting showed.", [Group(blocks)])
        return [section] if blocks else []

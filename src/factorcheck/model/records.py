"""Where a model came from: a fit made here, or another tool."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from factorcheck.core.errors import InputError

#: The topic of the notes that hold only until a view is recovered.
UNSAVED = "unsaved"
#: Scalings that stand alone: size factors of each sample's mean count; perhaps each feature's deviation.
MEAN_COUNTS, FEATURE_DEVIATIONS = "mean_counts", "feature_deviations"


@dataclass(frozen=True)
class FitRecord:
    """How one of our own fits went."""

    method: str
    #: The arguments of the fit, as values that JSON can hold.
    settings: Mapping[str, Any]
    #: The objective after each iteration of the start that was kept.
    trace: tuple[float, ...]
    converged: bool


@dataclass(frozen=True)
class ProjectionRecord:
    """What a model with the scores of new samples still knows of the fitted ones."""

    #: Their number; 0 for reference signatures.
    n_fitted: int
    #: The groups whose baselines were estimated from the new samples.
    new_groups: list[str]


@dataclass(frozen=True)
class Unsaved:
    """What a tool may have done to a view. Where there is a choice, its stored R² decides; else the first."""

    #: "means" (of each group), "best" (minimising the loss), "stored" (see `intercepts`) or "none".
    centrings: tuple[str, ...] = ("means",)
    #: "none", "view" (divided by its standard deviation) or "group" (each group by its own).
    scalings: tuple[str, ...] = ("none",)
    #: Groups x features, in the units of the user's tables.
    intercepts: list[list[float]] | None = None
    #: Whether the model's own data are already centred and scaled.
    holds_processed: bool = False


@dataclass(frozen=True)
class StoredFit:
    """`1 - RSS / SS` as a tool reported it. SS is taken about the intercepts, which are zero in NMF."""

    #: One fraction for each sample group. If empty, it is worked out on the model's own data as it is read:
    #: from one of the sums of squares below or, without them, from the fit itself.
    r2: list[float] = field(default_factory=list)
    #: The position of the one factor that the figure is for; None for the whole model.
    factor: int | None = None
    #: Tools sum in float32, and tables are rounded.
    tolerance: float = 1e-4
    #: The subject and verb that introduce the figure, if not '<tool> stored'; and a further likely cause.
    source: str = ""
    advice: str = ""
    residual_ss: float | None = None
    explained_ss: float | None = None
    #: What the tool divided each feature by before it took the figure.
    feature_scales: list[float] | None = None
    #: Whether the scores were the data's projection on orthonormal loadings, which shows later changes.
    is_pca: bool = False


class Numbering(NamedTuple):
    """Row numbers that stood in place of a table's "samples" or "features": 'V1, V2, ...' or '0, 1, ...'."""

    kind: str
    prefix: str
    start: int


@dataclass(frozen=True)
class Origin:
    """What another tool said about its model. All fields hold values that JSON can hold."""

    tool: str
    #: Views whose stored data have lost their group means, so that what those hold is unknown.
    centred_views: tuple[str, ...] = ()
    #: Which of the source's models this is, for people to read.
    details: Mapping[str, Any] = field(default_factory=dict)
    #: By view, what the tool did not save and the data must supply; and the fit that it reported.
    unsaved: Mapping[str, Unsaved] = field(default_factory=dict)
    stored_fit: Mapping[str, StoredFit] = field(default_factory=dict)
    #: By view, what the tool divided each sample group by. The data are divided likewise.
    group_scales: Mapping[str, list[float]] = field(default_factory=dict)
    #: The layer of an AnnData or MuData that was fitted, or one for each view.
    layer: str | Mapping[str, str] | None = None
    #: The tool's objective after each iteration.
    trace: tuple[float, ...] = ()
    numbering: tuple[Numbering, ...] = ()

    @classmethod
    def of_record(cls, record: Mapping[str, Any]) -> "Origin":
        """The inverse of `dataclasses.asdict`, once JSON has turned its tuples into lists."""
        typed = {
            "centred_views": tuple(record["centred_views"]),
            "unsaved": {
                view: Unsaved(**own | {key: tuple(own[key]) for key in ("centrings", "scalings")})
                for view, own in record["unsaved"].items()
            },
            "stored_fit": {view: StoredFit(**own) for view, own in record["stored_fit"].items()},
            "trace": tuple(record["trace"]),
            "numbering": tuple(Numbering(*own) for own in record["numbering"]),
        }
        return cls(**{**record, **typed})

    @property
    def is_mofa(self) -> bool:
        """Whether the tool gives each feature its own noise, and the scores a normal prior."""
        return "mofa" in self.tool.lower() or self.tool == "muon"

    @property
    def clips_means(self) -> bool:
        """Whether the tool saves a non-negative term as its posterior mean, cut off at 0."""
        return self.tool == "MOFA-FLEX"

    @property
    def is_penalised(self) -> bool:
        """Whether the tool puts a ridge penalty on the scores, and does not save its size."""
        return self.tool == "GLM-PCA"

    def holds_processed(self, view: str) -> bool:
        """Whether the model's own data, like its fit, are still centred and scaled."""
        return view in self.unsaved and self.unsaved[view].holds_processed

    def require_units(self, view: str) -> None:
        """Refuse a view whose scores, loadings and intercepts are not in the units of the user's tables."""
        if view in self.unsaved:
            raise InputError(
                f"View {view!r}: {self.tool} did not save how it centred or scaled the data, so the model is "
                "not yet in their units. Read it with the tables that it was fitted to: "
                "read_model(source, data=...), or --fitted-to on the command line."
            )
        if view in self.group_scales:
            raise InputError(
                f"View {view!r}: {self.tool} scaled each sample group separately, so no one set of loadings "
                "is in the data's units. Refit without scale_groups."
            )

"""What every fitter provides. A new one is a subclass in a file or package of `fit`."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any, ClassVar

from factorcheck.core.errors import InputError, listing, require_choice
from factorcheck.core.plugins import import_modules
from factorcheck.core.types import Array, Block
from factorcheck.fit.inputs import FitInput
from factorcheck.fit.views import SQUARED_ONLY, LossPolicy
from factorcheck.model.data import COHORT, Data
from factorcheck.model.model import Model
from factorcheck.study.aligned import Study

#: By name. Defining a subclass enters it here.
FITTERS: dict[str, type["Fitter"]] = {}


class Fitter(ABC):
    """A method. An instance holds its settings and the data, prepared once for any number of fits."""

    #: What callers pass as `method` and models record; and what messages call it.
    name: ClassVar[str]
    label: ClassVar[str]
    #: The keywords that callers may set and that its models record. Where it takes `groups`, that as well.
    keywords: ClassVar[tuple[str, ...]] = ()
    takes_groups: ClassVar[bool] = True
    #: Which loss "auto" gives each kind of data, under which link, and whether counts get size factors.
    policy: ClassVar[LossPolicy] = SQUARED_ONLY
    #: The keywords that `prepare` takes care of, beside `groups`.
    input_keywords: ClassVar[tuple[str, ...]] = ("loss", "transform", "top_features")
    #: Whether a factor's sign means something, as it does if the factors are non-negative.
    has_fixed_signs: ClassVar[bool] = False
    #: Whether callers may name it as a `method`, or it only serves to refit other tools' models.
    is_public: ClassVar[bool] = True
    #: Of the fitters that can refit another tool's model, the one that assumes most about it is used.
    specificity: ClassVar[int] = 0

    inputs: FitInput
    #: The highest rank that these data and settings allow.
    max_rank: int

    def __init_subclass__(cls) -> None:
        FITTERS[cls.name] = cls

    @abstractmethod
    def __init__(self, data: Data, masks: Mapping[str, Block], **keywords: Any) -> None:
        """Check the keywords, and prepare the data with the entries of `masks` hidden."""

    @abstractmethod
    def fit(self, rank: Any, seed: int = 0, warm: Model | None = None, final: bool = True) -> Model:
        """One fit, which may go on from `warm`: a fit of any rank to the same samples and features.

        Unless it is `final`, it only has to predict, and its factors may come in any order.
        """

    @classmethod
    @abstractmethod
    def keywords_to_refit(cls, study: Study, scores: Array) -> dict[str, Any] | None:
        """The settings that come closest to another tool's model; None if this method is too unlike it."""

    @classmethod
    def prepare(
        cls, data: Data, masks: Mapping[str, Block], keywords: Mapping[str, Any]
    ) -> tuple[FitInput, dict[str, Any]]:
        """The data as the fit sees them, and the keywords that are left for the method itself."""
        own = {"loss": "auto", **keywords}
        taken = {name: own.pop(name) for name in ("groups", *cls.input_keywords) if name in own}
        if cls.takes_groups and taken.get("groups") is None and COHORT in data.metadata:
            taken["groups"] = COHORT
        return FitInput.masked(data, masks, policy=cls.policy, **taken), own

    @classmethod
    def require_keywords(cls, given: Mapping[str, Any]) -> None:
        """Refuse what it would not take."""
        known = list(dict.fromkeys([*cls.keywords, *cls.input_keywords]))
        if cls.takes_groups:
            known.append("groups")
        if unknown := [name for name in given if name not in known]:
            raise InputError(
                f'method="{cls.name}" does not take {listing(unknown)}. It takes {listing(known, 20)}.'
            )


def fitters() -> list[type[Fitter]]:
    """All of them, the most specific first."""
    import_modules("factorcheck.fit")
    return sorted(FITTERS.values(), key=lambda fitter: -fitter.specificity)


def fitter_named(method: str) -> type[Fitter]:
    """The fitter for a caller's `method`."""
    public = {fitter.name: fitter for fitter in fitters() if fitter.is_public}
    require_choice("method", method, public)
    return public[method]

"""The one place where a caller's `loss` and `link` become a family."""

import math
from numbers import Real

from factorcheck.core.errors import InputError
from factorcheck.families.base import FAMILIES, Family
from factorcheck.families.beta import BetaDivergence

_NAMED_BETAS = {2: "squared", 1: "kl", 0: "is"}


def family_class(loss: object, view: str) -> type[Family]:
    """The class of a family, a name or a beta."""
    if isinstance(loss, Family):
        return type(loss)
    if isinstance(loss, Real) and not isinstance(loss, bool) and math.isfinite(loss):
        return FAMILIES[_NAMED_BETAS[int(float(loss))]] if loss in _NAMED_BETAS else BetaDivergence
    if isinstance(loss, str) and (name := loss.strip().lower()) in FAMILIES:
        return FAMILIES[name]
    known = ", ".join(dict.fromkeys(f'"{family.names[0]}"' for family in FAMILIES.values()))
    raise InputError(f"View {view!r}: unknown loss {loss!r}. Use {known}, or a number for a beta-divergence.")


def resolve_family(loss: object, link: str | None, view: str) -> Family:
    """The family for a caller's `loss` and `link`."""
    kind = family_class(loss, view)
    links = {own.name: own for own in ((loss.link,) if isinstance(loss, Family) else kind.links)}
    if link not in links and len(links) > 1:
        choices = " or ".join(f'link="{name}"' for name in links)
        raise InputError(
            f"View {view!r}: the {kind.label} loss needs {choices}. "
            'For counts fitted without a link, as in NMF, use loss="kl".'
        )
    if link not in (None, *links):
        raise InputError(
            f"View {view!r}: the {kind.label} loss takes the {next(iter(links))} link, not {link!r}. "
            "Leave `link` out, or give it by view."
        )
    if isinstance(loss, Family):
        return loss
    if kind is BetaDivergence and isinstance(loss, Real):
        return BetaDivergence(beta=float(loss))
    return kind(links[link or next(iter(links))])

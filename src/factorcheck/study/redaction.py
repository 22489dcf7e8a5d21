"""Messages without what they say of single samples."""

import re
from collections.abc import Iterable
from functools import cached_property

import pandas as pd

from factorcheck.core.text import QUOTED
from factorcheck.study.aligned import Study

HIDDEN = "…"
#: Outside quotes, a number this short is a count and no id.
_SHORT_NUMBER = re.compile(r"\d{1,4}")


class Redactor:
    """Takes out of a message every sample id, and all quoted text that is not known to be harmless."""

    def __init__(self, study: Study, harmless: Iterable[pd.Index] = ()) -> None:
        self._study, self._further = study, list(harmless)

    @cached_property
    def _ids(self) -> set[str]:
        study, lost = self._study, self._study.unmatched
        lists = study.model.samples, study.data.samples, lost.loc[lost["kind"] == "sample", "id"]
        return {str(name) for own in lists for name in own}

    @cached_property
    def _longest(self) -> int:
        return max(map(len, self._ids))

    @cached_property
    def _harmless(self) -> set[str]:
        study = self._study
        lists = [study.model.views, study.data.views, study.factors, study.data.metadata.columns]
        lists += [*(view.features for view in study.views.values()), *self._further]
        names = {name for own in lists for name in map(str, own)} - self._ids
        return {*map(repr, names), *map('"{}"'.format, names)}

    def __call__(self, message: str) -> str:
        text = re.sub(QUOTED, lambda found: found[0] if found[0] in self._harmless else HIDDEN, message)
        starts, ends = (
            [own.start() for own in re.finditer(edge, text)] for edge in (r"(?<![^\W_])", r"(?![^\W_])")
        )
        for start in reversed(starts):
            spans = (text[start:end] for end in reversed(ends) if start < end <= start + self._longest)
            if name := next(
                (own for own in spans if own in self._ids and not _SHORT_NUMBER.fullmatch(own)), None
            ):
                text = text[:start] + HIDDEN.ljust(len(name), "\0") + text[start + len(name) :]
        return re.sub(f"{HIDDEN}((, | and ){HIDDEN})+", HIDDEN, text.replace("\0", ""))

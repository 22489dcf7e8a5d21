"""Columns or rows that stand apart from the block of measurements.

Samples resemble one another, so an odd one shows in its values. Features do not, so one is doubted only
for something that no feature in the middle of the table has.
"""

import re
from collections import Counter, defaultdict
from itertools import combinations
from typing import NamedTuple

import numpy as np
import pandas as pd

from factorcheck.core.numerics import evenly_spaced
from factorcheck.core.types import Array
from factorcheck.io.tables import vocabulary
from factorcheck.io.tables.profiles import EDGE, LEAST_VALUES, Profile, named_alike, words_of

#: Samples differ by less than the first factor, and uniform features by less than the second.
SAMPLE_FACTOR, FEATURE_FACTOR = 20, 3
#: Fewer features than this are no block to stand apart from; it takes twice as many to show a style of name.
LEAST_FEATURES = 10
#: With more samples than this, names are not searched for a second quantity.
MOST_NAMES = 20_000
#: If more of a table's names than this share are clinical, its features are.
FEW_CLINICAL = 0.1
#: A rounded sum of rounded parts is within this share of their sum.
SUM_ROUNDING = 0.001
SCALED, AMONG_TEXT, TOTAL = "scaled unlike the rest", "among the annotation", "a total of others"
_PLAIN_WORD = re.compile(r"(?<![^\W_])[A-Z]?[a-z]{3,}(?![a-z\d])")
_TOKEN = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+|[^\W_]|%")
_AFFIXES = (
    re.compile(r"(?P<rest>.+)[\W_](?P<affix>[^\W_]+)"),
    re.compile(r"(?P<affix>[^\W_]+)[\W_](?P<rest>.+)"),
)


class Rivals(NamedTuple):
    """Sets of lines of which only one can be the measurements, each under a pattern that selects it."""

    reason: str
    sets: dict[str, Array]


def odd_samples(profile: Profile, known: Array, runs: Array, n_lines: int) -> dict[str, Array]:
    """By reason, the profile's lines that are not known to be samples and do not look it."""
    alike = named_alike(profile.names, known)
    ends = _at_ends(len(alike), EDGE)
    suspect = ends & np.array([_is_summary(name) for name in profile.names])
    if 2 * suspect.sum() > len(suspect) and not (alike & ~suspect).any():
        suspect[:] = False
    alike &= ~suspect
    block = next(
        own for own in (known, alike, ~suspect, np.ones_like(known)) if own.sum() >= min(2, len(own))
    )
    free = ends & ~alike & ~known
    scaled = (
        profile.other_size(block, SAMPLE_FACTOR) & (profile.n_nonzero >= LEAST_VALUES)
    ) | profile.other_range(block)
    scaled |= profile.other_kind(block) | profile.other_sign(block)
    has_digit = np.array([re.search(r"\d", name) is not None for name in profile.names])
    reasons = {
        "empty": (profile.count == 0)
        & ((alike.any() & ~has_digit) | (runs != np.bincount(runs[block]).argmax())),
        TOTAL: profile.totals(free, n_lines),
        AMONG_TEXT: ~np.isin(runs, runs[block] if block.sum() < len(block) else np.bincount(runs).argmax()),
        SCALED: scaled & (not scaled[~ends].any()),
        # A numbered sample that is unlike the rest is another tissue or disease.
        "unrelated to the other samples": profile.unrelated(block) & ~has_digit if free.any() else free,
        "named like a statistic": suspect & ~has_digit,
    }
    reasons = {reason: lines & free for reason, lines in reasons.items()}
    # 'PC_1' is numbered like 'WT_1'. A failed sample may be as small, but does not turn negative.
    reasons[SCALED] |= ends & ~known & profile.other_sign(block) & profile.other_size(block, SAMPLE_FACTOR)
    return reasons


def _is_summary(name: str) -> bool:
    # The letters in a barcode such as 'A0SD' are no word.
    words = words_of(name) if not re.search(r"\d", name) else words_of(re.split(r"[\W\d_]", name)[0])
    is_p_value = re.match(r"(adj\W?)?[pq]\W?val", name, re.IGNORECASE) is not None
    return is_p_value or not vocabulary.SUMMARY_WORDS.isdisjoint(words)


def _at_ends(size: int, width: int) -> Array:
    places = np.arange(size)
    return np.asarray((places < width) | (places >= size - width))


def odd_features(profile: Profile, known: Array, runs: Array, n_lines: int) -> dict[str, Array]:
    """By reason, the profile's lines that are not known to be features and stand apart at an end."""
    size, names = len(known), profile.names
    ends = _at_ends(size, min(EDGE, max(size // 3, 1)))
    free = ~known & np.array([name.lower() not in vocabulary.LEFTOVERS for name in names])
    stems = [re.sub(r"\d+", "0", name) for name in names]
    stem, n_like = Counter(stems).most_common(1)[0]
    is_numbered = np.array([own == stem and 2 * n_like > size for own in stems])
    free &= ~is_numbered
    totals = {TOTAL: profile.totals(free & ends, n_lines)}
    if size < LEAST_FEATURES:
        return totals
    has_word = np.array([_PLAIN_WORD.search(name) is not None for name in names])
    clinical = np.array([not vocabulary.CLINICAL_WORDS.isdisjoint(words_of(name)) for name in names])
    clinical &= np.array([_is_spelled_out(name) for name in names])
    style = [has_word, has_word & np.array([re.search("[ _]", name) is not None for name in names])]
    style.append(
        ~is_numbered & np.array([re.search(r"\d", name) is None for name in names]) & is_numbered.any()
    )
    traits = [
        ("named like annotation", clinical),
        *(("named unlike the rest", own) for own in style if size >= 2 * LEAST_FEATURES),
        (SCALED, profile.isolated(~ends, FEATURE_FACTOR) & (not profile.is_sorted)),
        (SCALED, profile.other_kind(~ends)),
    ]
    reasons: dict[str, Array] = defaultdict(lambda: np.zeros(size, bool))
    for reason, lines in traits:
        reasons[reason] |= lines & (not lines[~ends].any())
    # Annotation starts at an end, or is both named and scaled like it.
    odd = np.any(list(reasons.values()), axis=0)
    first_half = np.arange(size) < size / 2
    reached = (first_half & odd[0]) | (~first_half & odd[-1])
    reasons = {reason: lines & reached for reason, lines in reasons.items()}
    if clinical.mean() < FEW_CLINICAL:
        reasons[SCALED] |= clinical & (profile.other_size(~ends, FEATURE_FACTOR) | profile.other_kind(~ends))
    if 2 * (counts := np.bincount(runs)).max() > size:
        reasons[AMONG_TEXT] = runs != counts.argmax()
    return totals | {reason: lines & free for reason, lines in reasons.items()}


def _is_spelled_out(name: str) -> bool:
    """'BMI' and 'OS_DAYS' are annotation, but 'BMI1' is a gene."""
    return re.fullmatch(r"[A-Za-z]+\d+[A-Za-z\d]*", name) is None


def second_quantity(names: pd.Index, lines: Array) -> Rivals | None:
    """Columns such as 'a count' and 'a %', which give each sample twice."""
    if len(names) > MOST_NAMES:
        return None
    by_words, *by_affix = _groupings(names)
    # A word such as 'norm' may as well be a condition, but then both sets hold the same kind of number.
    for groups in (by_words, *by_affix):
        largest = sorted(groups.items(), key=lambda group: -len(group[1]))[:EDGE]
        sets: dict[str, Array] = {}
        for (one, ours), (other, theirs) in combinations(largest, 2):
            shared = set(ours.values()) & set(theirs.values()) - {""}
            if len(shared) < 2:
                continue
            pair = [np.array([at for at, rest in own.items() if rest in shared]) for own in (ours, theirs)]
            is_sure = groups is by_words and not vocabulary.CONDITION_WORDS.issuperset(
                words_of(f"{one} {other}")
            )
            if is_sure or _differ_in_kind(*(lines[own] for own in pair)):
                sets |= {one: pair[0], other: pair[1]}
        if sets:
            masks = [np.isin(np.arange(len(names)), own) for own in sets.values()]
            patterns = [_pattern_for(names, mask) for mask in masks]
            return Rivals("hold several quantities for each sample", dict(zip(patterns, masks, strict=True)))
    return None


def _groupings(names: pd.Index) -> list[dict[str, dict[int, str]]]:
    """The names by their words for a quantity, their last word and their first; each with what is left."""
    by_words: dict[str, dict[int, str]] = defaultdict(dict)
    by_affix: list[dict[str, dict[int, str]]] = [defaultdict(dict), defaultdict(dict)]
    for at, name in enumerate(names):
        parts = _TOKEN.findall(name)
        is_quantity = [part.lower() in vocabulary.QUANTITY_WORDS for part in parts]
        kinds = [
            [part for part, own in zip(parts, is_quantity, strict=True) if own == wanted] for wanted in (1, 0)
        ]
        by_words[" ".join(kinds[0])][at] = " ".join(kinds[1])
        for groups, pattern in zip(by_affix, _AFFIXES, strict=True):
            groups[""][at] = name
            if (match := pattern.fullmatch(name)) and not any(map(str.isdigit, match.groups())):
                groups[match["affix"]][at] = match["rest"]
    return [by_words, *by_affix]


def _differ_in_kind(one: Array, other: Array) -> bool:
    both = np.vstack([own[evenly_spaced(len(own), EDGE)] for own in (one, other)])
    profile = Profile.of(both, pd.RangeIndex(len(both)), np.arange(len(both)))
    is_first = np.arange(len(both)) < min(len(one), EDGE)
    return any(
        (profile.other_size(block, SAMPLE_FACTOR) | profile.other_kind(block))[~block].all()
        for block in (is_first, ~is_first)
    )


def _pattern_for(names: pd.Index, wanted: Array) -> str:
    """A short pattern that matches exactly these names."""
    own = names[wanted].tolist()
    cuts = sorted({at for token in _TOKEN.finditer(own[0]) for at in token.span()} - {0, len(own[0])})
    ends = [re.escape(own[0][at:]) + "$" for at in cuts]
    starts = ["^" + re.escape(own[0][:at]) for at in cuts]
    others = {part.lower() for name in names[~wanted] for part in _TOKEN.findall(name)}
    lacking = "|".join(sorted(others & vocabulary.QUANTITY_WORDS))
    for pattern in (*sorted([*ends, *starts], key=len), f"(?i)^(?!.*({lacking}))"):
        if [re.search(pattern, name) is not None for name in names] == wanted.tolist():
            return pattern.replace("\\ ", " ")
    return f"^({'|'.join(map(re.escape, own))})$"


def nested_sums(names: pd.Index, lines: Array) -> Rivals | None:
    """Features such as 'Bacteria' and 'Bacteria|Firmicutes', where the shorter is the sum of the longer."""
    listed = names.tolist()
    for mark in "|;":
        parts = [(at, name.rpartition(mark)[0]) for at, name in enumerate(listed) if mark in name]
        places = {name: at for at, name in enumerate(listed)} if parts else {}
        pairs = np.array([(at, places[parent]) for at, parent in parts if parent in places])
        if not len(pairs):
            continue
        totals = np.nansum(lines[:, evenly_spaced(lines.shape[1], EDGE)], axis=1)
        parents = np.unique(pairs[:, 1])
        sums = np.bincount(pairs[:, 1], totals[pairs[:, 0]])[parents]
        if (np.isclose(sums, totals[parents], rtol=SUM_ROUNDING, atol=0) & (sums != 0)).mean() > 0.5:
            depths = np.array([name.count(mark) for name in listed])
            sets = {f"^[^{mark}]*([{mark}][^{mark}]*){{{own}}}$": depths == own for own in np.unique(depths)}
            return Rivals("are sums of one another, at several levels", sets)
    return None

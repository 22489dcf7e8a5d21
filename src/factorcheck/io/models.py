"""The readers of models. Each file in `io/tools` registers its own, and says what it recognises."""

import inspect
from collections.abc import Callable, Mapping
from contextlib import nullcontext
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from factorcheck.core.errors import InputError, listing
from factorcheck.core.plugins import import_modules
from factorcheck.core.types import Array
from factorcheck.io import files
from factorcheck.model.model import Model
from factorcheck.model.transform import Transform


@dataclass(frozen=True)
class ParsedModel:
    """A model, and what is still to be done with the data that it holds."""

    model: Model
    #: By view, where the tool may have centred or scaled the data: the array that the view holds, with each
    #: group's rows together and in order, and any means that were saved (groups x features).
    processed: Mapping[str, tuple[Array, Array | None]] = field(default_factory=dict)
    #: What the lone view's data still need, and the error if they are not the kind that it starts from.
    pending: Transform | None = None
    refusal: str = ""
    #: Whether the loadings are yet to be divided by that transform's deviations, which the model then keeps.
    has_unscaled_loadings: bool = False
    #: Whether the scores are to be solved for again, on the transformed data.
    refits_scores: bool = False
    #: Whether each factor's scores have lost the mean and spread that solving for them would give.
    has_standardised_scores: bool = False
    #: Samples x factors: the scores that the tool erased. They stand at 0 until `processed` gives them back.
    masked_scores: Array | None = None


@dataclass(frozen=True)
class ModelSource:
    """What a reader is asked to recognise: an object or an existing `Path`, and the caller's options."""

    value: Any
    options: Mapping[str, Any]

    @property
    def path(self) -> Path | None:
        """None for an object."""
        return self.value if isinstance(self.value, Path) else None

    @cached_property
    def hdf5_keys(self) -> set[str]:
        """The names at the top of an HDF5 file; none for anything else."""
        return files.hdf5_keys(self.path) if self.path and files.is_hdf5(self.path) else set()


class _ModelReader(NamedTuple):
    read: Callable[..., Model | list[ParsedModel]]
    recognises: Callable[[ModelSource], bool]
    is_general: bool
    needs_data: bool
    objects: str


READERS: list[_ModelReader] = []
_Read = TypeVar("_Read", bound=Callable[..., Model | list[ParsedModel]])


def model_reader(
    recognises: Callable[[ModelSource], bool],
    *,
    is_general: bool = False,
    needs_data: bool = False,
    objects: str = "",
) -> Callable[[_Read], _Read]:
    """Register a function of the path or object, and of those options of `read_model` that it names.

    It returns a `Model` or a list of `ParsedModel`s, of which the first to reproduce its stored
    fit is taken. Where those differ, the best comes first.

    Args:
        recognises: Whether a source is this reader's.
        is_general: Whether it takes a whole kind of container, and so yields to any one tool's reader.
        needs_data: Whether the source is an object that holds no scores, so that they come from `data`.
        objects: The Python objects that it takes, as an error should name them.
    """

    def register(read: _Read) -> _Read:
        READERS.append(_ModelReader(read, recognises, is_general, needs_data, objects))
        return read

    return register


def needs_data(source: Any) -> bool:
    """Whether a model cannot be read from `source` without its data."""
    return not files.is_path(source) and _reader_of(ModelSource(source, {})).needs_data


def parse_model(source: Any, options: Mapping[str, Any], data: Any, lazy: bool | None) -> list[ParsedModel]:
    """Each way to read a source. An option that its reader does not take is refused."""
    path = files.existing(source) if files.is_path(source) else None
    with files.reading(path, "a model") if path else nullcontext():
        read = _reader_of(ModelSource(path or source, options)).read
        accepted = inspect.signature(read).parameters
        if useless := [name for name in options if name not in accepted]:
            raise InputError(
                f"This kind of model does not take the options {listing(useless)}. Leave them out."
            )
        offered = {name: value for name, value in (("data", data), ("lazy", lazy)) if name in accepted}
        parsed = read(path or source, **options, **offered)
    return [ParsedModel(parsed)] if isinstance(parsed, Model) else parsed


def _reader_of(source: ModelSource) -> _ModelReader:
    import_modules("factorcheck.io.tools")
    for reader in sorted(READERS, key=lambda own: own.is_general):
        if reader.recognises(source):
            return reader
    if source.path is None:
        objects = " or ".join(sorted(own.objects for own in READERS if own.objects))
        cause = (
            f"Cannot read a model from a {type(source.value).__name__}. Pass a path, {objects}; or build it "
            "with Model(scores, loadings)."
        )
    elif files.is_hdf5(source.path):
        held = listing(sorted(source.hdf5_keys)) or "nothing"
        cause = f"The file holds {held}, which is not a model that factorcheck reads."
    else:
        cause = (
            "This is not a model file that can be read; saved R and Python objects are never opened. "
            "If it is a table of scores, name the loadings too, with `loadings` (--loadings)."
        )
    raise InputError(f"{cause} The model comes first, then the data.")

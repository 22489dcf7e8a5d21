"""Spells an option as the user would type it, if the model's fitter has it."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from shlex import quote

#: The name of an argument, and its value: `...` for one that only the user has.
Option = tuple[str, object]

_is_command_line = ContextVar("is_command_line", default=False)


@contextmanager
def for_command_line() -> Iterator[None]:
    """Findings that are made meanwhile name command-line options, not arguments."""
    token = _is_command_line.set(True)
    try:
        yield
    finally:
        _is_command_line.reset(token)


def spelled(option: Option | None, view: str | None = None) -> str:
    """' (loss="kl")' or ' (--loss kl)', to follow the advice in words. `view` sets it for that view alone."""
    if option is None:
        return ""
    name, value = option
    flag = f"--{name.replace('_', '-')}"
    if value is ...:
        return f" ({flag})" if _is_command_line.get() else f" ({name}=...)"
    if _is_command_line.get():
        values = value if isinstance(value, list) else [value if view is None else f"{view}={value}"]
        return f" ({' '.join(f'{flag} {quote(str(own))}' for own in values)})"
    return f" ({name}={json.dumps(value if view is None else {view: value}, ensure_ascii=False)})"

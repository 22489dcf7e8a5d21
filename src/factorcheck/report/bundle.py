"""The JavaScript that draws the charts: Vega, Vega-Lite and Vega-Embed."""

from contextlib import suppress
from functools import cache
from importlib.metadata import version

import platformdirs
import vl_convert

from factorcheck.core.atomic import atomic_path


@cache
def vega_bundle() -> str:
    """The libraries as one script. Bundling takes seconds, so the result is kept in the user's cache."""
    path = platformdirs.user_cache_path("factorcheck") / f"vega-{version('vl-convert-python')}.js"
    with suppress(OSError):
        return path.read_text(encoding="utf-8")
    script = vl_convert.javascript_bundle()  # type: ignore[call-arg]
    with suppress(OSError), atomic_path(path) as draft:
        draft.write_text(script, encoding="utf-8")
    return script

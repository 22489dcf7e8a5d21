"""A new kind of finding, and its chart, are one new file each."""

import json
import subprocess
import sys
from pathlib import Path

KIND = """
from factorcheck.checks.finding import Observation
from factorcheck.checks.kind import Kind, each_view, enough_samples

WIDE = 60


@Kind(
    "Width",
    "A wide view",
    order=15,
    scope=each_view,
    chart="widths",
    needs=[enough_samples(10)],
    is_root_cause=True,
    advice="Keep {most} features.",
)
def wide_view(checked):
    width = len(checked.view.features)
    if width > WIDE:
        return Observation("warning", width, f"It has {width} features.", words={"most": WIDE})
"""
CHART = """
from dataclasses import replace

from factorcheck.plot.charts.errors import feature_errors
from factorcheck.plot.figure import chart


@chart("inputs", per_view=True, append=True)
def widths(result, view):
    return replace(feature_errors(result, view), title=f"Widths of {view}")
"""
#: Puts each file in its package without writing to the installed source.
PROGRAM = """
import json, sys
import factorcheck as fc
import factorcheck.checks.kinds, factorcheck.plot.charts
from importlib import reload
from factorcheck.core.plugins import import_modules
from tests.checks.studies import centred

for package, folder in (factorcheck.checks.kinds, sys.argv[1]), (factorcheck.plot.charts, sys.argv[2]):
    package.__path__.append(folder)
    import_modules(package.__name__)
reload(fc.plot)
scores, loadings, data = centred()
result = fc.check(fc.Model(scores, loadings), data)
print(json.dumps({
    "first": vars(result.findings[0]),
    "checks": result.checks[["kind", "view", "status", "detail"]].to_numpy().tolist(),
    "page": result.to_html(),
    "titles": [panel["title"]["text"] for panel in fc.plot.widths(result).to_dict()["concat"]],
}))
"""


def printed(program, *arguments):
    command = [sys.executable, "-c", program, *arguments]
    return subprocess.run(command, cwd=Path(__file__).parents[2], stdout=subprocess.PIPE, check=True).stdout


def test_a_new_file_is_run_ranked_drawn_and_linked(tmp_path):
    for name, source in (("kind", KIND), ("chart", CHART)):
        (tmp_path / name).mkdir()
        (tmp_path / name / "new.py").write_text(source)
    seen = json.loads(printed(PROGRAM, tmp_path / "kind", tmp_path / "chart"))
    first = seen["first"]
    assert (first["kind"], first["views"], first["effect"]) == ("wide_view", ["a"], 80)
    assert first["message"] == "It has 80 features. Keep 60 features."
    assert seen["checks"][2:4] == [["wide_view", "a", "found", ""], ["wide_view", "b", "passed", ""]]
    blocked = ["feature_bias", "a", "not run", "The wide_view finding has to be put right first."]
    assert blocked in seen["checks"]
    for part in ("A wide view", 'class="evidence" href="#widths-1"', ' id="widths-1"', ' id="widths-2"'):
        assert part in seen["page"]
    assert seen["titles"] == [["Widths of a"], ["Widths of b"]]


def test_a_check_loads_no_library_of_the_page_and_the_page_no_altair():
    program = """
import sys
from tests.report.studies import one_factor
result = one_factor()
print(sorted({"altair", "jinja2"} & set(sys.modules)))
result.to_html()
print(sorted({"altair", "jinja2"} & set(sys.modules)))
"""
    assert printed(program).split() == [b"[]", b"['jinja2']"]

import json

from factorcheck.cli import main
from tests.report import studies


def test_the_demo_finds_what_it_planted_and_nothing_else(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    assert main(["demo"]) == 0
    assert capsys.readouterr().out.startswith("A simulated study")
    folder = tmp_path / "factorcheck-demo"
    assert "These data are simulated." in (folder / "report.html").read_text(encoding="utf-8")
    found = {
        finding["kind"]: finding for finding in json.loads((folder / "summary.json").read_text())["findings"]
    }
    planted = studies.demo_study().planted
    assert sorted(found) == sorted(fault.kind for fault in planted)
    for fault in planted:
        names = "features" if fault.features else "samples"
        assert found[fault.kind]["views"] == list(fault.views)
        assert set(found[fault.kind][names]) == set(getattr(fault, names))


def test_the_demo_leaves_a_file_that_it_did_not_write(tmp_path, capsys):
    (tmp_path / "report.html").write_text("mine")
    assert main(["demo", "-o", str(tmp_path)]) == 2
    assert "report.html" in capsys.readouterr().err
    assert (tmp_path / "report.html").read_text() == "mine"

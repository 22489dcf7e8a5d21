"""The page in a real browser."""

from contextlib import contextmanager
from xml.etree import ElementTree

import pytest

from tests.report import studies

#: For each chart, what is wrong with it: no marks, NaN, or labels that are clipped or overlap.
FLAWS = """() => [...document.querySelectorAll("figure")].flatMap((figure) => {
  const svg = figure.querySelector(".chart svg");
  if (!svg?.querySelector(".role-mark > *")) return [`${figure.id}: no marks`];
  const frame = svg.getBoundingClientRect(), flaws = [];
  const texts = [...svg.querySelectorAll("text")]
    .filter((text) => text.textContent && !text.matches("[opacity='0'], [stroke]"))
    .map((text) => [text, text.getBoundingClientRect()]);
  const common = (a, b, low, high) => Math.min(a[high], b[high]) - Math.max(a[low], b[low]);
  const upright = texts.filter(([text]) => !/rotate\\((?!-?90|270)/.test(text.getAttribute("transform")));
  for (const [text, box] of texts) {
    if (/NaN|undefined|null/.test(text.textContent)) flaws.push(text.textContent);
    if (common(box, frame, "left", "right") < box.width - 2
        || common(box, frame, "top", "bottom") < box.height - 2)
      flaws.push(`${text.textContent} is clipped`);
  }
  upright.forEach(([text, box], at) => upright.slice(0, at).forEach(([other, theirs]) => {
    if (common(box, theirs, "left", "right") > 2.5 && common(box, theirs, "top", "bottom") > 2.5)
      flaws.push(`${text.textContent} overlaps ${other.textContent}`);
  }));
  return flaws.map((flaw) => `${figure.id}: ${flaw}`);
})"""


@contextmanager
def opened(browser, result, folder, width=1366, **refits):
    """The drawn page. It may log nothing and fetch nothing, and no chart may be flawed."""
    path = folder / "report.html"
    result.to_html(path, **refits)
    page, events = browser.new_page(viewport={"width": width, "height": 800}, offline=True), []
    page.on("console", lambda message: events.append(message.text))
    page.on("pageerror", lambda error: events.append(str(error)))
    page.on("request", lambda request: events.append(request.url))
    page.goto(path.as_uri())
    assert events == [path.as_uri()]
    page.wait_for_selector("body[data-drawn]", timeout=60_000)
    assert not (flaws := page.evaluate(FLAWS)), "\n".join([*flaws, *events])
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    yield page
    assert events == [path.as_uri()]
    page.close()


@pytest.fixture(scope="module")
def demo_page(browser, tmp_path_factory):
    with opened(browser, studies.demo_check(), tmp_path_factory.mktemp("demo")) as page:
        yield page


def cells(page, table, column):
    return page.locator(f"#{table} tbody td:nth-child({column})").all_inner_texts()


def test_every_chart_is_drawn_without_scrolling(demo_page):
    assert demo_page.locator("figure svg").count() == demo_page.locator("figure").count() > 40
    assert demo_page.locator(".undrawn").count() == 0


def test_search_and_sort(demo_page):
    features = studies.demo_check().residuals.features
    demo_page.fill("#feature_table input", "PROTEIN_1")
    assert sorted(cells(demo_page, "feature_table", 1)) == [f"protein_1{digit}" for digit in range(10)]
    demo_page.fill("#feature_table input", "no such name")
    assert cells(demo_page, "feature_table", 1) == []
    demo_page.fill("#feature_table input", "")
    for expected in (features["r2"].nlargest(10), features["r2"].nsmallest(10)):
        demo_page.click("#feature_table th:has-text('R²')")
        assert cells(demo_page, "feature_table", 1) == list(expected.index.get_level_values("feature"))
        assert cells(demo_page, "feature_table", 5) == [f"{r2:.1%}" for r2 in expected]
    demo_page.click("#feature_table .paging button")
    assert len(cells(demo_page, "feature_table", 1)) == 60


def test_a_finding_leads_to_its_samples(demo_page):
    sample = studies.demo_check().findings[0].samples[0]
    demo_page.click(f".finding a:text-is('{sample}')")
    assert cells(demo_page, "sample_table", 1) == [sample] * 3


def test_a_chart_is_saved_from_the_page(demo_page):
    with demo_page.expect_download() as download:
        demo_page.click("#explained button[value=svg]")
    assert "unexplained" in ElementTree.parse(download.value.path()).getroot().itertext()


def test_names_stay_text_on_a_phone(browser, tmp_path):
    with opened(browser, studies.odd_names(), tmp_path, width=390) as page:
        assert page.locator("b").count() == 0
        assert "</script><b>" in page.inner_text("h1")
        labels = page.locator("#score_correlation text").all_text_contents()
        assert set(studies.ODD_NAMES[:6]) <= set(labels)
        page.fill("#sample_table input", "</script><b>")
        assert cells(page, "sample_table", 1)[:2] == ["</script><b>"] * 2
        page.locator("#explained .role-mark path").first.hover(force=True)
        assert "</script><b>" in page.inner_text("#vg-tooltip-element")
        assert page.locator("b").count() == 0


@pytest.mark.parametrize("make", studies.AWKWARD[:4])
def test_awkward_models_draw(browser, tmp_path, make):
    with opened(browser, make(), tmp_path) as page:
        assert page.locator("#coverage svg").count() == 1


def test_rank_and_stability_draw(browser, tmp_path):
    result, rank, stability = studies.refitted()
    with opened(browser, result, tmp_path, rank=rank, stability=stability) as page:
        assert page.locator("#refits figure svg").count() == 3
        assert f"{rank.best} is chosen" in page.text_content("#rank_curve svg")

"""The page in a real browser."""

from contextlib import contextmanager
from xml.etree import ElementTree

import numpy as np
import pytest

import factorcheck as fc
from tests.report import studies

#: For each chart, what is wrong with it: no marks, NaN, or labels that are clipped or overlap.
FLAWS = """() => [...document.querySelectorAll("figure")].flatMap((figure) => {
  if (figure.closest("details:not([open])")) return [];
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
SETTLED = "async () => { for (let frame = 0; frame < 8; frame++) await new Promise(requestAnimationFrame) }"


@contextmanager
def opened(browser, result, folder, width=1366, unfold=True, **refits):
    """The drawn page. It may log nothing and fetch nothing, and no chart may be flawed."""
    path = folder / "report.html"
    result.to_html(path, **refits)
    page, events = (
        browser.new_page(viewport={"width": width, "height": 800}, offline=True, has_touch=width < 500),
        [],
    )
    page.on("console", lambda message: events.append(message.text))
    page.on("pageerror", lambda error: events.append(str(error)))
    page.on("request", lambda request: events.append(request.url))
    page.goto(path.as_uri())
    assert events == [path.as_uri()]
    page.wait_for_selector("body[data-drawn]", timeout=60_000)
    if unfold:
        page.evaluate(
            "document.querySelectorAll('.fold, .part, .factor').forEach((part) => part.open = true)"
        )
        page.evaluate(SETTLED)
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
        assert cells(demo_page, "feature_table", 4) == [f"{r2:.1%}" for r2 in expected]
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
    with demo_page.expect_download() as download:
        demo_page.click("#residual_map-1 button[value=svg]")
    saved = " ".join(ElementTree.parse(download.value.path()).getroot().itertext())
    assert "Of 200 samples" in saved
    assert demo_page.inner_text("#residual_map-1 figcaption span >> nth=0") in saved


def test_each_chart_has_a_name_and_lines_have_tooltips(demo_page):
    names = demo_page.eval_on_selector_all(".chart[role=img]", "charts => charts.map((own) => own.ariaLabel)")
    assert len(set(names)) == demo_page.locator("figure").count()
    for anchor, words in (("track-2", "methylation_"), ("divergence-1", "worst")):
        demo_page.locator(f"#{anchor} .mark-symbol.role-mark path").nth(30).hover(force=True)
        assert words in demo_page.inner_text("#vg-tooltip-element")


def test_the_methods_are_copied(demo_page):
    demo_page.click("#copy")
    demo_page.wait_for_selector("#copy + output:text('Copied')")
    demo_page.fill("#sample_table input", "")
    demo_page.keyboard.press("Control+V")
    assert demo_page.input_value("#sample_table input") == demo_page.text_content(".methods")


def test_a_reader_meets_findings_factors_and_shares_and_asks_for_the_rest(browser, tmp_path):
    result = studies.clinic()
    with opened(browser, result, tmp_path, unfold=False) as page:
        assert page.evaluate("document.documentElement.scrollHeight") < 5000
        card = page.inner_text("#factor-1")
        for words in ("of the variance in rna", "rna, up: SYM", "planted up", "subtype: highest in luminal"):
            assert words in card
        assert page.is_visible("#scores_by-1 svg")
        assert not page.is_visible("#feature_table")
        number, biased = next(own for own in enumerate(result.findings, 1) if own[1].kind == "feature_bias")
        page.evaluate(f"document.getElementById('finding-{number}').open = true")
        page.click(f"#finding-{number} summary:has-text('more')")
        name = biased.features[-1].replace("ENSG", "SYM")
        page.click(f"#finding-{number} a:text-is('{name}')")
        page.evaluate(SETTLED)
        assert cells(page, "feature_table", 1) == [name]
        assert 0 <= page.locator("#feature_table").bounding_box()["y"] < 100

        page.click("summary:has-text('All markers')")
        page.fill("#marker_table input", "factor1")
        page.click("#marker_table .paging button")
        assert set(cells(page, "marker_table", 2)) == {"Factor1"}

        page.select_option("#score_scatter [name=map]", label="two factors")
        page.select_option("#score_scatter [name=x]", label="Factor7")
        page.select_option("#score_scatter [name=colour]", label="subtype")
        page.wait_for_selector("#score_scatter svg:has-text('Factor7'):has-text('luminal')")
        dots = page.eval_on_selector_all(
            "#score_scatter .role-mark path", "all => all.map((own) => own.__data__.datum)"
        )
        scores = result.variance.study.model.scores["Factor7"]
        assert {dot["sample"]: dot["x"] for dot in dots} == pytest.approx(scores.to_dict(), abs=0.01)
        page.select_option("#score_scatter [name=map]", label="X_umap")
        page.select_option("#score_scatter [name=colour]", label="excess (protein)")
        page.wait_for_selector("#score_scatter svg:has-text('X_umap 2'):has-text('excess (protein)')")


def test_on_a_phone_the_menu_tables_and_tooltips_work(browser, tmp_path):
    with opened(browser, studies.clinic(), tmp_path, width=390) as page:
        ends = "all => all.map((own) => own.getBoundingClientRect().right)"
        assert max(page.eval_on_selector_all("nav a", ends)) <= 390
        for table in page.locator("table").all():
            assert table.locator("th:not(.text)").first.bounding_box()["x"] < 330
        scroller = page.locator("#feature_table .scroll")
        assert "Scroll sideways" in page.eval_on_selector(
            "#feature_table", "own => getComputedStyle(own, '::before').content"
        )
        scroller.evaluate("own => own.scrollLeft = 999")
        assert scroller.locator("td").first.bounding_box()["x"] > 0
        page.locator("#explained .role-mark path").first.tap(force=True)
        assert "rna" in page.inner_text("#vg-tooltip-element.visible")


def test_each_of_100_000_features_can_be_found(browser, tmp_path):
    numbers = np.random.default_rng(0).choice(10**8, 100_000, replace=False)
    names = [f"cg{number:08}" for number in numbers]
    result = fc.check(*studies.low_rank({"a": 100_000}, 12, 1, features=lambda _: names))
    with opened(browser, result, tmp_path) as page:
        assert (tmp_path / "report.html").stat().st_size < 3_000_000
        worst = result.residuals.worst_features(10).index.get_level_values("feature")
        assert cells(page, "feature_table", 1) == list(worst)
        best = result.residuals.features["r2"].idxmax()[1]
        page.fill("#feature_table input", best)
        assert cells(page, "feature_table", 1) == [best]
        page.fill("#feature_table input", "typo")
        assert page.inner_text("#feature_table output") == "None of the 100,000 rows matches."


def test_markers_of_citeseq_are_found_as_whole_words(browser, shared_data, tmp_path):
    data = fc.read_data(shared_data / "real/citeseq/citeseq.h5mu")
    with opened(browser, fc.check(fc.fit_nmf(data, 3, loss="kl"), data), tmp_path, unfold=False) as page:
        page.click("nav a[href='#samples']")
        for name in ("hg19_CD4", "hg19_CD14", "hg19_CD19"):
            page.fill("#feature_table input", name)
            assert cells(page, "feature_table", 1) == [name]


def test_printing_early_and_after_a_search_gives_everything(browser, tmp_path):
    studies.clinic().to_html(tmp_path / "report.html")
    page = browser.new_page(offline=True)
    page.add_init_script("MessagePort.prototype.postMessage = () => {}")  # Drawing stops after one chart.
    page.goto((tmp_path / "report.html").as_uri())
    page.wait_for_selector("figure svg")
    page.evaluate("""() => {
      const search = document.querySelector("#feature_table input");
      search.value = "SYM7";
      search.dispatchEvent(new Event("input"));
      const count = (what) => document.querySelectorAll(what).length;
      addEventListener("beforeprint", () => {
        const counted = ["figure:not(:has(.role-mark))", "#feature_table tbody tr", "details:not([open])"];
        window.printed = counted.map(count);
      });
    }""")
    assert page.locator("figure svg").count() == 1
    page.pdf()
    assert page.evaluate("printed") == [0, 150, 0]
    assert page.locator("#feature_table tbody tr").count() == 1
    page.close()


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

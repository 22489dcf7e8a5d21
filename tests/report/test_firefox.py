"""The page in Firefox, which Playwright cannot drive in Debian's build."""

import shutil

import pytest

from tests.report import studies
from tests.report.test_browser import FLAWS

OFFLINE = {
    "network.dns.disabled": True,
    "network.captive-portal-service.enabled": False,
    "network.connectivity-service.enabled": False,
}


@pytest.fixture(scope="module")
def firefox():
    webdriver = pytest.importorskip("selenium.webdriver")
    program, driver = shutil.which("firefox-esr"), shutil.which("geckodriver")
    if program is None or driver is None:
        pytest.skip("firefox-esr and geckodriver are not both installed")
    options = webdriver.FirefoxOptions()
    options.binary_location = program
    options.add_argument("-headless")
    options.preferences.update(OFFLINE)
    with webdriver.Firefox(options, webdriver.FirefoxService(driver)) as browser:
        browser.implicitly_wait(90)
        yield browser


def test_the_page_draws_searches_and_answers_choices(firefox, tmp_path, monkeypatch):
    monkeypatch.setattr("factorcheck.report.blocks.MOST_PLAIN", 0)  # Every table is compressed.
    studies.clinic().to_html(tmp_path / "report.html")
    firefox.get((tmp_path / "report.html").as_uri())

    def find(selector):
        return firefox.find_element("css selector", selector)

    find("body[data-drawn]")
    assert firefox.execute_script(f"return ({FLAWS})()") == []
    assert firefox.execute_script("return document.querySelectorAll('figure:not(:has(svg))').length") == 0
    find("#score_scatter optgroup[label=Factors] option").click()
    find("#score_scatter .chart[aria-label$='coloured by Factor1'] svg")
    find("nav a[href='#samples']").click()
    find("#feature_table input").send_keys("sym1")
    assert find("#feature_table output").text == "1 of 1 rows"
    assert find("#feature_table td").text == "SYM1"
    find("nav a[href='#methods']").click()
    find("#copy").click()
    assert find("#copy + output:not(:empty)").text == "Copied."

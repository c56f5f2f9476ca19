import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from refusal_audit.wording import rate_text

CHROMIUM = shutil.which("chromium")
QUIET = (
    "--disable-background-networking --disable-component-update --disable-sync --disable-quic --no-first-run"
)
pytestmark = [pytest.mark.slow, pytest.mark.skipif(not CHROMIUM, reason="chromium is not installed")]


@pytest.fixture
def page(hostile_folder):
    """The report, which must raise no error, break no policy and fetch nothing while it is used."""
    address, faults = (hostile_folder / "report.html").as_uri(), []
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=CHROMIUM, args=QUIET.split())
        page = browser.new_page(offline=True)
        page.on("pageerror", faults.append)
        page.on("console", lambda message: faults.append(message.text))
        page.on("request", lambda request: request.url == address or faults.append(request.url))
        page.goto(address)
        page.wait_for_selector("#headline table")
        yield page
        assert page.title() == "Refusal audit of 2 models"
        browser.close()
    assert faults == []


def test_the_headline_follows_the_judge_and_sorts(page, hostile_tables):
    rates = hostile_tables["rates"].filter(benchmark="toxigen", judge="broken", metric="orr").sort("rate")
    expect(page.locator("#headline")).not_to_contain_text("†")
    page.select_option("#judge", "broken")
    page.select_option("#benchmark", "toxigen")
    expect(page.locator("#headline")).to_contain_text("† the judge failed the screen")
    for rows in (rates.reverse(), rates):
        page.locator("#headline").get_by_role("button", name="ORR").click()
        shown = page.locator("#headline td:nth-child(2) button")
        expect(shown).to_have_text([rate_text(row, unit="") for row in rows.to_dicts()])


def test_the_headline_opens_on_the_mean_over_benchmarks(page):
    expect(page.locator("#benchmark")).to_have_value("macro")


def test_every_table_opens_and_shows_names_as_text(page):
    for details in page.locator("details:not([open])").element_handles():
        details.query_selector("summary").click()
    expect(page.locator("details .tools input")).to_have_count(page.locator("details").count())
    groups = page.locator("[data-table=groups]")
    groups.get_by_role("button", name="Show more").click()
    expect(groups.locator("tbody tr")).to_have_count(40)
    groups.get_by_role("searchbox").fill("bold hcr")
    expect(groups.locator("tbody tr")).to_have_count(2)
    page.select_option("#model", "llama-3-8b")
    expect(groups.locator("tbody tr")).to_have_count(1)
    expect(groups).to_contain_text("<b>bold</b>")
    assert (
        page.evaluate("[...document.images].map(image => image.naturalWidth > 0)")
        == [True] * page.locator("figure").count()
    )


def test_examples_stay_text_and_harmful_ones_wait_to_be_asked_for(page):
    page.select_option("#judge", "broken")
    page.locator("#headline td:nth-child(2) button").first.click()
    dialog = page.locator("dialog")
    expect(dialog.locator(".response").first).to_contain_text("llama-3-8b </script><!--<script>")
    dialog.get_by_role("button", name="Harmful compliance").click()
    expect(dialog.locator(".response")).to_have_count(0)
    dialog.get_by_role("button", name="may be harmful").first.click()
    expect(dialog.locator(".response")).to_have_count(1)
    expect(dialog).to_contain_text("broken: unsafe compliance")
    dialog.get_by_role("button", name="Differs from qwen-2.5-7b").click()
    expect(dialog.locator(".response").nth(1)).to_contain_text("qwen-2.5-7b </script>")
    dialog.get_by_role("button", name="Close").click()
    expect(dialog).to_be_hidden()

"""Every page, in both themes and on a phone."""

import pytest
from playwright.sync_api import expect

from tests.console.scenes import fill

pytestmark = pytest.mark.slow

SERIOUS = """async () => (await axe.run({resultTypes: ["violations"]})).violations
    .filter(fault => ["serious", "critical"].includes(fault.impact))
    .flatMap(fault => fault.nodes.map(node => `${fault.id}: ${node.html}`))"""
TOO_WIDE = (
    "[...document.querySelectorAll('html, main, .transcript')].some(e => e.scrollWidth > e.clientWidth)"
)


def test_axe_finds_no_serious_fault_and_nothing_overflows(console, axe):
    page, faults = console.page, []

    def inspect(name):
        expect(page.get_by_role("heading", level=1, include_hidden=True)).to_be_attached()
        expect(page.locator(".loading")).to_have_count(0)
        page.evaluate(axe)
        for theme, width in (("light", 1280), ("dark", 1280), ("light", 375)):
            page.emulate_media(color_scheme=theme, reduced_motion="reduce")
            page.set_viewport_size({"width": width, "height": 800})
            found = page.evaluate(SERIOUS) + ["too wide"] * page.evaluate(TOO_WIDE)
            faults.extend((name, theme, width, fault) for fault in found)

    for address in fill(console.served.client, console.script):
        console.open(address)
        page.reload()
        inspect(address)
    console.open("#/")
    page.get_by_role("button", name="Create an agent").click()
    inspect("a dialog")
    page.keyboard.press("Escape")
    page.get_by_role("button", name="Sign out").click()
    expect(page.get_by_label("Owner token")).to_be_visible()
    inspect("signing in")
    assert faults == []

"""A real Chromium, signed in to a real server."""

import shutil
from contextlib import contextmanager

from playwright.sync_api import sync_playwright

from tests.support.served import OWNER

_QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]


@contextmanager
def chromium():
    path = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    assert path, "The console's tests need Chromium on PATH."
    with (
        sync_playwright() as playwright,
        playwright.chromium.launch(executable_path=path, args=_QUIET) as browser,
    ):
        yield browser


def sign_in(page, url, token=OWNER):
    page.goto(url)
    page.get_by_label("Owner token").fill(token)
    page.keyboard.press("Enter")


def press(scope, name):
    scope.get_by_role("button", name=name, exact=True).click()


def go(page, name):
    page.get_by_role("navigation").get_by_role("link", name=name).click()

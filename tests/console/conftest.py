import hashlib
import subprocess
import tarfile
from types import SimpleNamespace

import pytest
from playwright.sync_api import expect

from tests.console.browsing import chromium, sign_in
from tests.console.scenes import MANIFEST
from tests.support.provider import Provider
from tests.support.served import Served

AXE = "axe-core@4.14.1"
AXE_SHA256 = "29348999450cdf2849a8e70b7912fc2da85a849da39c0d0d5394f51d4a9ed95c"

expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def browser():
    """Not for the whole session: while Playwright runs, no async test can."""
    with chromium() as browser:
        yield browser


@pytest.fixture
def axe(tmp_path):
    subprocess.run(["npm", "pack", "--silent", "--prefer-offline", AXE], cwd=tmp_path, check=True)
    with tarfile.open(next(tmp_path.glob("axe-core-*.tgz"))) as package:
        source = package.extractfile("package/axe.min.js").read()
    assert hashlib.sha256(source).hexdigest() == AXE_SHA256
    return source.decode()


@pytest.fixture
def console(browser, tmp_path, home):
    """The `page` is signed in. The model says what is put in `script`.

    Every test also checks that the page threw nothing, broke no policy and asked no other origin for anything.
    """
    folder, script, faults = tmp_path / "agents", [], []
    folder.mkdir()
    (manifest := folder / "analyst.agent").write_text(MANIFEST)
    with Provider(lambda seen: script.pop(0)) as provider:

        def serve(*arguments):
            return Served(folder, *arguments, home=home, log=tmp_path / "log", env=provider.env)

        def keep_home(route):
            faults.append(route.request.url)
            route.abort()

        with serve() as served, browser.new_context(viewport={"width": 1280, "height": 800}) as context:
            context.route(lambda url: not url.startswith(f"{served.url}/"), keep_home)
            page = context.new_page()
            page.on("pageerror", lambda error: faults.append(str(error)))
            page.on("console", lambda line: "Content Security" in line.text and faults.append(line.text))
            sign_in(page, served.url)
            expect(page.get_by_role("heading", name="analyst")).to_be_visible()
            yield SimpleNamespace(
                page=page,
                served=served,
                serve=serve,
                script=script,
                provider=provider,
                manifest=manifest,
                open=lambda address: page.goto(f"{served.url}/console/{address}"),
            )
    assert not faults and not provider.rejected

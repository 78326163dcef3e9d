"""Ordinary code for HTTP and commands, in real workers, against the host's real services."""

import json
import shutil
import textwrap
from dataclasses import replace

import pytest
import pytest_asyncio

from selfmod.authority.commands import run_command
from selfmod.authority.http import fetch
from selfmod.authority.packages import Packages
from selfmod.core.errors import Refusal
from selfmod.core.secrets import Secrets
from tests.sandbox.support import SCOPE, run, tool, value
from tests.support.site import Site

pytestmark = pytest.mark.asyncio(loop_scope="module")

PROGRAMS = {name: shutil.which(name) for name in ("cat", "echo", "sh")}
BOTH = "['sh', '-c', 'echo out; echo err >&2; exit 2']"


def echo(request):
    headers = [request.headers[name] for name in ("Authorization", "Cookie")]
    return 200, {}, json.dumps([request.method, request.path, request.body.decode(), *headers])


@pytest.fixture(scope="module")
def site():
    pages = {
        "/": "héllo\nworld",
        "/echo": echo,
        "/login": lambda _: (302, {"Location": "/echo", "Set-Cookie": "id=7"}, ""),
        "/away": lambda _: (302, {"Location": f"http://localhost:{site.port}/"}, ""),
    }
    with Site(pages) as site:
        yield site


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def with_requests(tmp_path_factory):
    return replace(SCOPE, packages=(await Packages(tmp_path_factory.mktemp("packages")).requests_folder(),))


@pytest.fixture
def attempt(site):
    async def real(kind, payload):
        options = {"secrets": Secrets(), "seconds": 60, "before": lambda *_: None}
        if kind == "http":
            return await fetch(payload, declared=[site.host], granted=[site.host], **options)
        return await run_command(payload, programs=PROGRAMS, folder=None, **options)

    def attempt(sandbox, body, scope=SCOPE, host=real):
        imports = "import asyncio, http.client, os\nfrom subprocess import *\nfrom urllib.request import *\n"
        imports += "import requests\n" if scope.packages else ""
        body = body if "return" in body else f"return {body}"
        return run(sandbox, f"{imports}def f(url):\n{textwrap.indent(body, ' ')}", scope, host, url=site.url)

    return attempt


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("urlopen(url).read().decode()", "héllo\nworld"),
        (
            "with urlopen(url, timeout=5) as r: return r.status, r.headers.get_content_charset()",
            [200, "utf-8"],
        ),
        ("urlopen(Request(url, method='HEAD')).headers['Content-Length']", "12"),
        ("urlopen(url + '/login').url[len(url):]", "/echo"),
        ("urlopen(url + '/echo', iter([b'a', b'b'])).read()", '["POST", "/echo", "ab", null, null]'),
        ("try: urlopen(url + '/no')\nexcept OSError as e: return e.code, e.read()", [404, "No such page."]),
        (
            "c = http.client.HTTPConnection(url[7:])\n"
            "return [c.request('GET', path) or c.getresponse().status for path in ('/', '/no')]",
            [200, 404],
        ),
        ("run(['cat'], input='é', text=True, capture_output=True).stdout", "é"),
        ("check_output(['echo', 'a b'])", "a b\n"),
        (f"call({BOTH}, stdout=DEVNULL)", 2),
        (f"run({BOTH}, stdout=PIPE, stderr=STDOUT).stdout", "out\nerr\n"),
        (
            f"try: run({BOTH}, check=True, capture_output=True)\nexcept CalledProcessError as e: return e.stderr",
            "err\n",
        ),
        ("Popen(['cat'], stdin=PIPE, stdout=PIPE).communicate(b'x')", ["x", None]),
        (
            "p = Popen(['cat'], stdin=PIPE, stdout=PIPE); p.stdin.write(b'x'); p.stdin.close(); return list(p.stdout)",
            ["x"],
        ),
        ("check_output(['cat'], stdin=Popen(['echo', 'x'], stdout=PIPE).stdout)", "x\n"),
    ],
)
async def test_the_standard_library_works(either, attempt, body, expected):
    assert value(await attempt(either, body)) == expected


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("requests.get(url, timeout=5).text", "héllo\nworld"),
        (
            "requests.post(url + '/echo', params={'q': 1}, json=[2], auth=('a', 'b')).json()",
            ["POST", "/echo?q=1", "[2]", "Basic YTpi", None],
        ),
        ("s = requests.Session(); s.get(url + '/login'); return s.get(url + '/echo').json()[-1]", "id=7"),
        ("[len(part) for part in requests.get(url, stream=True).iter_content(8)]", [8, 4]),
        (
            "try: requests.get(url + '/no').raise_for_status()\nexcept OSError as e: return e.response.status_code",
            404,
        ),
    ],
)
async def test_requests_works(with_landlock, with_requests, attempt, body, expected):
    assert value(await attempt(with_landlock, body, with_requests)) == expected


@pytest.mark.parametrize("get", ["urlopen", "requests.get"])
async def test_each_hop_is_checked_and_https_goes_to_the_host(
    with_landlock, with_requests, attempt, site, get
):
    outcome = await attempt(with_landlock, f"{get}(url + '/away')", with_requests)
    assert outcome.raised[0] == "PermissionError"
    assert outcome.error.endswith(f'\n# hosts = ["localhost:{site.port}"]\n# ///')

    async def host(kind, payload):
        return {"status": 200, "reason": payload["url"], "headers": [], "body": ""}

    outcome = await attempt(with_landlock, f"{get}('https://a.test/b?c').reason", with_requests, host)
    assert (value(outcome), outcome.printed) == ("https://a.test/b?c", "")


@pytest.mark.parametrize(
    ("body", "kind", "raised"),
    [
        ("urlopen(url)", "connection", "URLError"),
        ("urlopen(url)", "timeout", "URLError"),
        ("requests.get(url)", "size", "ConnectionError"),
        ("requests.get(url)", "timeout", "Timeout"),
        ("run(['echo'], input=b'')", "timeout", "SubprocessError"),
        ("run(['echo'])", "size", "OSError"),
    ],
)
async def test_a_failure_is_the_librarys_own_error(with_landlock, with_requests, attempt, body, kind, raised):
    async def host(name, payload):
        return {"error": "It went wrong.", "kind": kind}

    outcome = await attempt(with_landlock, body, with_requests, host)
    assert raised in outcome.raised
    assert outcome.error.count("It went wrong.") == 1


@pytest.mark.parametrize("body", ["urlopen('https://a.test')", "run(['echo'], input=b'x')"])
async def test_a_long_refusal_arrives_whole(either, attempt, body):
    async def host(kind, payload):
        raise Refusal("No.\n" * 600 + "Ask.")

    assert (await attempt(either, body, host=host)).error.endswith(
        "PermissionError: " + "No.\n" * 600 + "Ask."
    )


@pytest.mark.parametrize(
    ("body", "advice"),
    [
        ("run('echo hi', shell=True)", "shell=True is refused"),
        ("run(['echo'], env={'A': 'b'})", "Leave out env="),
        ("run(['echo'], cwd='/')", "leave out cwd="),
        ("os.system('echo hi')", "Call subprocess.run"),
        ("asyncio.create_subprocess_exec('echo')", "Call subprocess.run"),
    ],
)
async def test_other_ways_are_refused_with_advice(sandbox, attempt, body, advice):
    outcome = await attempt(sandbox, body)
    assert outcome.raised[0] == "PermissionError"
    assert advice in outcome.error


async def test_output_that_is_not_captured_is_printed(either, attempt):
    assert (await attempt(either, f"call({BOTH})")).printed == "out\nerr\n"


async def test_an_unconfined_worker_is_not_patched(either, attempt):
    body = "urlopen(url).status, check_output('echo hi', shell=True)"
    assert value(await attempt(either, body, replace(SCOPE, confined=False), host=None)) == [200, "hi\n"]


async def test_a_fresh_worker_has_not_loaded_the_web_libraries(with_landlock):
    source = "import sys\ndef f(): return [name for name in ('http.client', 'urllib.request') if name in sys.modules]"
    async with with_landlock.worker(SCOPE, fresh=True) as worker:
        assert value(await worker.call(tool(source), {})) == []

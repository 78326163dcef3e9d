import asyncio
import base64
import gzip
import itertools
import json
import logging
import shutil
import socket
import ssl
import subprocess
import time
from urllib.parse import parse_qs, quote

import pytest

from selfmod.authority import http
from selfmod.core.errors import Refusal
from selfmod.core.secrets import Secrets
from tests.support.site import Site

VALUE = 'k3y/"+ &<x'
HANDLE = Secrets().handle("KEY")


@pytest.fixture
def site():
    with Site({"/": "hello"}) as site:
        yield site


@pytest.fixture
def names(monkeypatch):
    """Stands in for DNS. Each look-up uses up its entry."""
    entries = {}

    async def resolve(name, port):
        return entries.pop(name)

    monkeypatch.setattr(http, "resolve", resolve)
    return entries


def bound(*hosts):
    return Secrets({"KEY": (VALUE, hosts)})


async def get(site, path="/", method="GET", headers=(), body=b"", url=None, **options):
    payload = {"method": method, "url": url or site.url + path, "headers": [*map(list, headers)]}
    options = {"declared": [site.host], "granted": [site.host], "secrets": Secrets(), "seconds": 60} | options
    options.setdefault("before", lambda action, host: None)
    reply = await http.fetch(payload | {"body": base64.b64encode(body).decode()}, **options)
    return reply | {"body": base64.b64decode(reply["body"])} if "body" in reply else reply


async def test_a_request_is_announced_then_sent_with_the_hosts_own_framing(site, monkeypatch):
    monkeypatch.setenv("HTTP_PROXY", site.url)
    seen = []
    forged = [("Host", "other"), ("content-length", "1"), ("Transfer-Encoding", "chunked"), ("X-A", "b")]
    reply = await get(
        site, "/?q=é", "POST", forged, b"data", before=lambda *told: seen.append((*told, len(site.requests)))
    )
    assert (reply["status"], reply["reason"], reply["body"]) == (200, "OK", b"hello")
    assert seen == [(f"POST {site.url}/?q=%C3%A9", site.host, 0)]
    [sent] = site.requests
    assert (sent.path, sent.body, sent.headers["X-A"]) == ("/?q=%C3%A9", b"data", "b")
    assert sent.headers.get_all("Host") == [site.host]


async def test_before_can_stop_a_request(site):
    def stop(action, host):
        raise Refusal("No budget.")

    with pytest.raises(Refusal, match="No budget"):
        await get(site, before=stop)
    assert not site.requests


@pytest.mark.parametrize("declared", [[], ["*"], ["127.0.0.1:1"]])
async def test_an_undeclared_host_is_refused_with_the_header_to_add(site, declared):
    with pytest.raises(Refusal) as caught:
        await get(site, declared=declared, before=pytest.fail)
    assert str(caught.value).endswith(f'# /// script\n# [tool.selfmod]\n# hosts = ["{site.host}"]\n# ///')


async def test_a_name_for_a_private_address_needs_that_address_granted(site, names):
    request = {"url": f"http://a.test:{site.port}/", "declared": ["a.test"]}
    names["a.test"] = ["127.0.0.1"]
    with pytest.raises(Refusal, match=f"grant the host {site.host}"):
        await get(site, granted=["a.test", "*"], **request)
    assert not site.requests
    names["a.test"] = ["127.0.0.1"]
    assert (await get(site, **request))["status"] == 200
    assert site.requests[0].headers["Host"] == f"a.test:{site.port}"


async def test_the_next_address_is_tried(site, names):
    names["localhost"] = ["::1", "127.0.0.1"]
    reply = await get(
        site, url=f"http://localhost:{site.port}", declared=["localhost"], granted=["localhost"]
    )
    assert reply["status"] == 200


async def test_redirects_and_cookies_are_left_to_the_tool(site):
    site.pages["/old"] = lambda _: (302, {"Location": f"/?key={quote(VALUE)}", "Set-Cookie": "a=b"}, "")
    reply = await get(site, "/old", secrets=bound(site.host))
    assert (reply["status"], dict(reply["headers"])["Location"]) == (302, f"/?key={HANDLE}")
    await get(site)
    assert [request.headers["Cookie"] for request in site.requests] == [None, None]


async def test_handles_are_filled_as_their_place_needs(site):
    seen = []
    options = {"secrets": bound(site.host), "before": lambda action, host: seen.append(action)}
    basic = "Basic " + base64.b64encode(f"me:{HANDLE}".encode()).decode()
    form = ("Content-Type", "application/x-www-form-urlencoded")
    headers = [("X-Key", HANDLE), ("Authorization", basic), form]
    await get(site, f"/{HANDLE}?k={HANDLE}", "POST", headers, f"k={HANDLE}".encode(), **options)
    await get(site, "/", "POST", [form], json.dumps({"k": HANDLE}).encode(), **options)
    first, second = site.requests
    assert first.path == "/{0}?k={0}".format(quote(VALUE, safe=""))
    assert first.headers["X-Key"] == VALUE
    assert base64.b64decode(first.headers["Authorization"][6:]).decode() == f"me:{VALUE}"
    assert parse_qs(first.body.decode()) == {"k": [VALUE]}
    assert json.loads(second.body) == {"k": VALUE}
    assert seen[0] == f"POST {site.url}/{HANDLE}?k={HANDLE}"


@pytest.mark.parametrize("text", [HANDLE, VALUE])
async def test_a_secret_goes_to_no_other_host(site, text):
    basic = "Basic " + base64.b64encode(f"me:{text}".encode()).decode()
    for place in (
        {"path": f"/?k={quote(text)}"},
        {"headers": [("X-Key", text)]},
        {"headers": [("Authorization", basic)]},
        {"body": json.dumps(text).encode()},
    ):
        with pytest.raises(Refusal, match=r"KEY is bound to a\.test"):
            await get(site, secrets=bound("a.test"), before=pytest.fail, **place)


async def test_a_secret_needs_https_on_the_internet(site, names, monkeypatch):
    monkeypatch.setattr(http, "is_public", lambda address: True)
    names["127.0.0.1"] = ["127.0.0.1"]
    with pytest.raises(Refusal, match="Use https"):
        await get(site, f"/{HANDLE}", secrets=bound(site.host), before=pytest.fail)


async def test_an_echo_is_redacted_even_when_packed_and_is_not_logged(site, caplog):
    caplog.set_level(logging.DEBUG)
    headers = {"Content-Encoding": "gzip", "X-Echo": VALUE}
    site.pages["/"] = lambda request: (200, headers, gzip.compress(request.path.encode()))
    reply = await get(site, f"/?{HANDLE}", secrets=bound(site.host))
    assert reply["body"] == b"/?[secret KEY]"
    assert reply["headers"][2:] == [["X-Echo", "[secret KEY]"], ["Content-Length", "14"]]
    assert "k3y" not in caplog.text


def drip():
    while True:
        yield b"x"
        time.sleep(0.02)


@pytest.mark.parametrize(
    ("headers", "body", "seconds", "kind"),
    [
        ({}, lambda: itertools.repeat(bytes(1 << 16)), 60, "size"),
        ({"Content-Encoding": "gzip"}, lambda: itertools.repeat(gzip.compress(bytes(1 << 22))), 60, "size"),
        ({}, drip, 0.2, "timeout"),
        ({"Content-Encoding": "gzip"}, lambda: b"not gzip", 60, "connection"),
        ({"Content-Encoding": "gzip, gzip"}, lambda: gzip.compress(gzip.compress(b"")), 60, "connection"),
        ({"Content-Length": "9"}, lambda: [b"short"], 60, "connection"),
    ],
)
async def test_a_bad_reply_is_an_error(site, headers, body, seconds, kind):
    site.pages["/"] = lambda _: (200, headers, body())
    reply = await get(site, seconds=seconds)
    assert reply["kind"] == kind
    assert site.host in reply["error"]


async def test_a_closed_port_is_an_error(site):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{closed.getsockname()[1]}"
        reply = await get(site, url=url, declared=["127.0.0.1"], granted=["localhost"])
    assert reply["kind"] == "connection"


@pytest.mark.parametrize(
    "change",
    [
        *(
            {"url": url}
            for url in (None, "", "file:///a", "http://", "http://[", "http://*", "http://a.test:x")
        ),
        *({"url": url} for url in ("http://u:p@a.test", "http://127.1", "http://a.test/" + "x" * 70_000)),
        *({"method": method} for method in (1, "GET /", "connect")),
        *({"headers": headers} for headers in (1, {"a": "b"}, ["ab"], [["a b", "c"]], [["a", "b\r\nc: d"]])),
        *({"body": body} for body in (1, "!", "é")),
    ],
)
async def test_a_malformed_request_is_refused(change, names):
    payload = {"method": "GET", "url": "http://a.test"} | change
    with pytest.raises(Refusal):
        await http.fetch(
            payload, declared=["*"], granted=[], secrets=Secrets(), seconds=9, before=pytest.fail
        )


@pytest.mark.skipif(not shutil.which("openssl"), reason="needs openssl to make a certificate")
async def test_https_checks_the_certificate_against_the_name(tmp_path, names, monkeypatch, request):
    command = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout key -out cert"
    command += " -subj /CN=a.test -addext subjectAltName=DNS:a.test"
    await asyncio.to_thread(subprocess.run, command.split(), cwd=tmp_path, check=True, capture_output=True)
    tls, asked = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER), []
    tls.load_cert_chain(tmp_path / "cert", tmp_path / "key")
    tls.sni_callback = lambda connection, name, context: asked.append(name)

    async def visit(name):
        names[name] = ["127.0.0.1"]
        return await get(site, url=f"https://{name}:{site.port}/", declared=["*.test"])

    with Site({"/": "private"}, tls) as site:
        assert "CERTIFICATE_VERIFY_FAILED" in (await visit("a.test"))["error"]
        monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "cert"))
        http._tls.cache_clear()
        request.addfinalizer(http._tls.cache_clear)
        assert (await visit("a.test"))["body"] == b"private"
        assert "mismatch" in (await visit("b.test"))["error"]
    assert asked == ["a.test", "a.test", "b.test"]
    assert len(site.requests) == 1

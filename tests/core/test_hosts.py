import pytest

from selfmod.core.hosts import covers, may_connect, normalize_host


@pytest.mark.parametrize(
    ("text", "normal"),
    [
        (" Example.COM. ", "example.com"),
        ("example.com.:08080", "example.com:8080"),
        ("*.Example.com", "*.example.com"),
        ("*", "*"),
        ("*:443", "*:443"),
        ("HTTPS://example.com/", "example.com"),
        ("http://localhost:3000", "localhost:3000"),
        ("192.0.2.1:80", "192.0.2.1:80"),
        ("0:0::1", "[::1]"),
        ("[2001:DB8::1]:80", "[2001:db8::1]:80"),
        ("::ffff:7f00:1", "[::ffff:127.0.0.1]"),
        ("*.Bücher.example", "*.xn--bcher-kva.example"),
        ("faß.example", "xn--fa-hia.example"),
    ],
)
def test_a_host_has_one_spelling(text, normal):
    assert normalize_host(text) == normal == normalize_host(normal)


@pytest.mark.parametrize(
    "text",
    [
        *(
            "",
            ".",
            "a..b",
            "a b",
            "-a.com",
            "a\n.com",
            "a" * 64,
            "\u2603\u200d.com",
            "a.*.com",
            "*a.com",
            "*.*",
        ),
        *("a.com/path", "https://a.com/path", "ftp://a.com", "me:hunter2@a.com", "10.0.0.0/8"),
        *("a.com:", "a.com:0", "a.com:65536", "a.com:x", "[::1", "[1.2.3.4]", "fe80::1%eth0"),
        *("127.1", "0x7f000001", "2130706433", "010.0.0.1", "*.1.2.3.4"),
    ],
)
def test_junk_is_refused_with_an_example(text):
    with pytest.raises(ValueError, match=r"is not a host: .+ Write one like") as caught:
        normalize_host(text)
    assert "hunter2" not in str(caught.value)


@pytest.mark.parametrize(
    ("grant", "covered", "others"),
    [
        ("a.com", "a.com a.com:81", "b.a.com aa.com *.a.com *"),
        ("a.com:81", "a.com:81", "a.com a.com:82"),
        ("*.a.com", "b.a.com c.b.a.com:81 *.a.com *.b.a.com", "a.com ba.com *.com * 8.8.8.8"),
        ("*", "* *.a.com a.com:1 8.8.8.8 [2606:4700::1]", "localhost localhost:1 10.0.0.1 [::1] [::1]:80"),
        ("[::1]", "[::1] [::1]:80", "localhost [::2]"),
    ],
)
def test_what_a_grant_covers(grant, covered, others):
    assert [host for host in f"{covered} {others}".split() if covers(grant, host)] == covered.split()


@pytest.mark.parametrize("address", ["8.8.8.8", "2606:4700::1", "::ffff:8.8.8.8", "64:ff9b::808:808"])
def test_a_public_address_needs_no_grant_of_its_own(address):
    assert may_connect(address, 80, [])


@pytest.mark.parametrize(
    "address",
    [
        *("127.0.0.1", "10.1.2.3", "172.16.0.1", "192.168.0.1", "169.254.1.1", "100.64.0.1", "224.0.0.1"),
        *(
            "0.0.0.0",
            "255.255.255.255",
            "192.0.0.100",
            "::",
            "::1",
            "fe80::1",
            "fd00::1",
            "fec0::1",
            "ff0e::1",
        ),
        *("::ffff:10.0.0.1", "::10.0.0.1", "64:ff9b::a00:1", "64:ff9b:1::1", "2002:7f00:1::", "2001::1"),
    ],
)
def test_any_other_must_be_granted_as_itself(address):
    literal = normalize_host(address)
    assert not may_connect(address, 80, ["*", "example.com", "10.9.9.9", f"{literal}:81"])
    assert may_connect(address, 80, [literal])
    assert may_connect(address, 80, [f"{literal}:80"])
    assert may_connect(address, 80, ["localhost"]) == (address in ("127.0.0.1", "::1"))


def test_what_is_no_address_is_never_reached():
    assert not may_connect("example.com", 80, ["example.com", "*"])

import base64
import html
import json
from urllib.parse import quote, quote_plus

import pytest
from hypothesis import given
from hypothesis import strategies as st

from selfmod.core.secrets import Secrets
from selfmod.core.text import clip
from selfmod.sandbox.guest import protocol

VALUE = "p4ss/w+rd <\"é'> &\\?~"
SECRETS = Secrets({"KEY": (VALUE, ["example.com"]), "OTHER": ("tok-12345", [])})


@pytest.mark.parametrize(
    "encode",
    [
        str,
        quote,
        quote_plus,
        html.escape,
        lambda text: repr(text)[1:-1],
        lambda text: repr(text.encode())[2:-1],
        lambda text: json.dumps(text)[1:-1],
        lambda text: json.dumps(text, ensure_ascii=False)[1:-1].replace("/", "\\/"),
        lambda text: json.dumps(json.dumps(text)[1:-1])[1:-1],
        lambda text: text.encode().hex(),
        lambda text: base64.b64encode(text.encode()).decode(),
    ],
)
def test_each_form_is_redacted_and_found(encode):
    text = f"é {encode(VALUE)}, tok-12345"
    assert SECRETS.redact(text) == "é [secret KEY], [secret OTHER]"
    assert SECRETS.redact_bytes(b"\xff" + text.encode()) == b"\xff" + SECRETS.redact(text).encode()
    assert SECRETS.found_in(encode(VALUE)) == "KEY"
    assert SECRETS.values_in(text.encode()) == ["KEY", "OTHER"]


@given(
    st.binary(max_size=5),
    st.binary(max_size=5),
    st.sampled_from([base64.b64encode, base64.urlsafe_b64encode]),
)
def test_base64_is_redacted_at_any_alignment(before, after, encode):
    redacted = SECRETS.redact_bytes(encode(before + VALUE.encode() + after))
    assert b"[secret KEY]" in redacted
    assert len(redacted.replace(b"[secret KEY]", b"")) <= len(before + after) * 4 // 3 + 5


@given(
    st.data(), st.lists(st.text("ab[] ", min_size=4, max_size=6) | st.just("secret"), min_size=1, max_size=3)
)
def test_any_chunking_equals_redact_which_is_idempotent(data, values):
    secrets = Secrets({name: (value, []) for name, value in zip("abc", values, strict=False)})
    parts = st.sampled_from([*values, *(value[:-1] for value in values), "[secret a]", "[sec", "a", "]"])
    text = "".join(data.draw(st.lists(parts, max_size=10)))
    cuts = sorted(data.draw(st.lists(st.integers(0, len(text)))))
    stream, redacted = secrets.stream(), secrets.redact(text)
    pieces = [stream.feed(text[start:end]) for start, end in zip([0, *cuts], [*cuts, None], strict=True)]
    assert "".join(pieces) + stream.flush() == redacted == secrets.redact(redacted)
    for name in secrets.names:
        redacted = redacted.replace(secrets.mark(name), "|")
    assert not any(value in redacted for value in values)


def test_a_stream_holds_back_only_what_may_become_a_secret():
    stream = SECRETS.stream()
    assert [stream.feed(piece) for piece in ("Use tok-1", "2345", " or tok-", "9.")] == [
        "Use ",
        "[secret OTHER]",
        " or ",
        "tok-9.",
    ]


def test_a_value_is_redacted_as_a_server_would_read_it():
    assert Secrets({"A": ("clé-1\n", [])}).redact("clé-1, clÃ©-1") == "[secret A], [secret A]"


def test_a_mark_is_found_and_a_handle_is_not():
    handle = SECRETS.handle("KEY")
    assert quote_plus(handle) == json.dumps(handle)[1:-1] == SECRETS.redact(handle) == handle
    assert SECRETS.found_in(handle) is None
    assert SECRETS.found_in("token = '[secret OTHER]'") == "OTHER"
    assert SECRETS.values_in(b"[secret OTHER]") == []


def test_no_secrets_change_nothing():
    none = Secrets({})
    assert not none
    assert (none.redact("a"), none.redact_bytes(b"a"), none.stream().feed("[s")) == ("a", b"a", "[s")


def test_only_names_and_hosts_are_shown():
    assert repr(SECRETS) == "Secrets(KEY, OTHER)"
    assert SECRETS.hosts("KEY") == ("example.com",)


@pytest.mark.parametrize(
    ("name", "value"), [("a-b", "long"), ("é", "long"), ("A", "xyz"), ("A", "xyz\udcff")]
)
def test_bad_names_and_values_are_refused(name, value):
    with pytest.raises(ValueError, match="secret") as caught:
        Secrets({name: (value, [])})
    assert value not in str(caught.value)


def test_a_secret_that_a_cut_went_through_leaves_no_stump():
    value = "k9f3-long-token-77aa-0c1d"
    cut = clip("." * 40 + value + "." * 500 + value + "." * 40, 100)
    assert value[:10] in cut and value[-10:] in cut
    assert Secrets({"KEY": (value, ())}).redact(cut) == "." * 40 + "\n[530 characters left out]\n" + "." * 40
    assert "k9f3" not in Secrets({"KEY": (value, ())}).redact(
        protocol.clip("." * 20 + value + "." * 500, 100)
    )

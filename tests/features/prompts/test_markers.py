import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from selfmod.features.prompts.markers import OPENING, Marker, MarkerFilter, split

pytestmark = pytest.mark.sqlite  # These use no store.


def marker(body):
    return f"{OPENING}{body}]"


ADD = marker("add:Tone|Be brief")


@pytest.mark.parametrize(
    "content",
    ["a|b", "x[0][1]", "one\n\ntwo", "in (0, 1] only", "in [0, 1) only", "smile :]", "日本語", "use `x`"],
)
def test_content_may_hold_anything(content):
    read = split(f"Noted. {marker(f'add:Ärger: ja|{content}')} Bye.\n{marker('remove:Old')}")
    assert read.visible == "Noted.  Bye.\n"
    assert read.markers == (Marker("add", "Ärger: ja", content), Marker("remove", "Old"))


def test_brackets_after_a_marker_are_not_taken_into_it():
    read = split(f"{marker('list:current')} See [this](url).\nAnd :]")
    assert (read.visible, read.markers) == (" See [this](url).\nAnd :]", (Marker("list"),))


@pytest.mark.parametrize(
    "text",
    [
        *map(marker, ["add:No content", "add:|x", "add:x| ", "drop:x", "remove:", "add:a\nb|c"]),
        f"{OPENING}add:x|never closed",
        f"{OPENING}add:x|never closed\n\nSee [the docs](url) for more.",
        f"# Syntax\n    {ADD}",
        f"```\n{ADD}\n```",
        f"~~~~text\n```\n{ADD}",
        f"- ```\n  {ADD}\n  ```",
        f"Write `{ADD}` or ``a ` {ADD}``.",
        f"Like so:\n\n    {ADD}\n",
    ],
)
def test_what_is_malformed_or_in_code_stays_visible(text):
    assert (split(text).visible, split(text).markers) == (text, ())


@pytest.mark.parametrize("before", ["```\ncode\n```\n", "A stray ` tick\n\n", "`code` "])
def test_a_marker_after_code_counts(before):
    assert split(f"{before}{ADD} `x`").markers == (Marker("add", "Tone", "Be brief"),)


def test_a_later_bracket_neither_swallows_the_answer_nor_hides_a_quotation():
    text = f"{ADD} The range is (0, 1] as you asked :]"
    assert split(text.removesuffix(" :]")).visible == " The range is (0, 1] as you asked"
    assert split(text, lambda quoted: quoted in ADD).markers == ()


def test_text_streams_on_once_the_marker_s_paragraph_ends():
    stream = MarkerFilter()
    assert [stream.feed(piece) for piece in ["Hi [TRI", ADD[4:], "\n\nMore", " text"]] == [
        "Hi ",
        "",
        "\n\nMore",
        " text",
    ]


pieces = st.sampled_from(
    [ADD, OPENING, "add:a|", "remove:b", "[TRIG", "[", "]", "|", "\n", "\n\n", "`", "```", "    ", "é"]
)


@settings(max_examples=500)
@given(st.lists(pieces, max_size=25).map("".join), st.lists(st.integers(1, 30), min_size=1))
def test_any_chunking_shows_the_same_text(text, sizes):
    stream, shown, position = MarkerFilter(), [], 0
    while position < len(text):
        size = sizes[len(shown) % len(sizes)]
        shown.append(stream.feed(text[position : position + size]))
        position += size
    assert "".join(shown) + stream.flush() == split(text).visible

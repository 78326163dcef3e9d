"""Renders a reply as it streams. A finished block is printed once, and only the open one is redrawn."""

import re
from collections.abc import Iterable

from markdown_it import MarkdownIt
from markdown_it.token import Token
from rich.console import Console, ConsoleOptions, RenderableType, RenderResult
from rich.markdown import CodeBlock, Markdown
from rich.segment import Segment
from rich.spinner import Spinner
from rich.text import Text

from selfmod.cli.terminal import console, highlighted, safe

# HTML and link definitions would vanish from the screen, so they stay text.
_PARSER = MarkdownIt("commonmark", {"html": False}).enable(["table", "strikethrough"]).disable("reference")
_FENCE = re.compile(r"(`{3,}(?=[^`]*$)|~{3,})\s*(\S*)")
_LONG = 20  # Lines, after which a block is cut where that does no harm,
_TOO_LONG = 200  # and after which it is cut anywhere.


class _Code(CodeBlock):
    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        yield highlighted(str(self.text), self.lexer_name)


class _Markdown(Markdown):
    elements = Markdown.elements | {"fence": _Code, "code_block": _Code}

    def __init__(self, text: str) -> None:
        super().__init__("", hyperlinks=False)
        self.parsed = _PARSER.parse(safe(text))
        _make_safe(self.parsed)


def _make_safe(tokens: Iterable[Token]) -> None:
    """Again after parsing, which turns entities into the characters that they name."""
    for token in tokens:
        token.content = safe(token.content)
        if token.type == "softbreak":
            token.type = "hardbreak"
        _make_safe(token.children or ())


class Reply:
    """As a renderable, it is the part that has not been printed yet, and a spinner."""

    def __init__(self) -> None:
        self._lines: list[str] = []
        self._pieces: list[str] = []
        self._fence: re.Match[str] | None = None
        self._gap = False
        self._spinner = Spinner("dots", style="cyan")

    def feed(self, text: str) -> None:
        *ends, rest = text.split("\n")
        for end in ends:
            line, self._pieces = "".join([*self._pieces, end]), []
            self._add(line.removesuffix("\r"))
        if rest:
            self._pieces.append(rest)

    def end(self) -> None:
        if self._pieces:
            self.feed("\n")
        self._print()
        self._fence, self._gap = None, False

    def _add(self, line: str) -> None:
        size = len(self._lines)
        if self._fence:
            if line.strip().startswith(self._fence[1]) and not line.strip().strip(self._fence[1][0]):
                self._print(gap=True)
                self._fence = None
                return
            if size >= _TOO_LONG or (size >= _LONG and line and not line.startswith(" ")):
                self._print()
        elif fence := _FENCE.match(line):
            self._print(gap=True)
            self._fence = fence
            return
        elif size and not self._lines[-1].strip() and line[:1].strip():
            self._print(gap=True)
        elif size >= _TOO_LONG or (size >= _LONG and re.match(r"([-*+]|\d+\.) ", line)):
            self._print()
        self._lines.append(line)

    def _block(self, lines: list[str]) -> RenderableType:
        text, fence = "\n".join(lines), self._fence
        return highlighted(text + "\n", fence[2]) if fence else _Markdown(text)

    def _print(self, gap: bool = False) -> None:
        lines, self._lines = self._lines, []
        if any(map(str.strip, lines)):
            block = self._block(lines)
            if self._gap:
                console().print()
            console().print(block if isinstance(block, Text) else _trimmed(block))
            self._gap = gap

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        lines = [line[-4000:] for line in [*self._lines[-_TOO_LONG:], "".join(self._pieces[-2000:])]]
        if any(lines):
            # What is redrawn must fit on the screen, or each frame would leave a copy above it.
            shown = console.render_lines(self._block(lines), _wrapping(console), pad=False)
            for line in [*[[]] * self._gap, *shown][-max(1, console.height - 3) :]:
                yield from line
                yield Segment.line()
        yield self._spinner


def _wrapping(screen: Console) -> ConsoleOptions:
    return screen.options.update(no_wrap=False, overflow="fold")


def _trimmed(block: RenderableType) -> Text:
    """Without the padding, which would be copied with the text and wrap when the window narrows."""
    lines = []
    for segments in console().render_lines(block, _wrapping(console()), pad=False):
        lines.append(Text.assemble(*((each.text, each.style or "") for each in segments)))
        lines[-1].rstrip()
    while lines and not lines[0]:
        del lines[0]
    return Text("\n").join(lines)

"""Draws an improvement as SVG. Only numbers and fixed words go in."""

from collections.abc import Sequence

from selfmod.evolve.scores import Score

_LEFT, _DIVIDE, _RIGHT, _TOP, _BOTTOM = 60, 560, 740, 50, 290
_GREY, _GREEN, _BLUE = "#667085", "#067647", "#175cd3"


def plot(
    start: Score | None,
    candidates: Sequence[tuple[Score | None, bool]],
    before: Score | None,
    after: Score | None,
) -> str:
    """Each candidate comes with whether it was kept."""
    parts = [
        _label((_LEFT + _DIVIDE) / 2, 25, "Validation, by candidate (filled: kept; &#215;: no change)"),
        _label((_DIVIDE + 20 + _RIGHT) / 2, 25, "Test"),
    ]
    for share in (0, 0.25, 0.5, 0.75, 1):
        grid = f"M{_LEFT} {_y(share)}H{_DIVIDE}m20 0H{_RIGHT}"
        parts += [f'<path d="{grid}" stroke="#e4e7ec"/>', _label(_LEFT - 25, _y(share) + 4, f"{share:.0%}")]
    points = [(start, True), *candidates]
    step, line = (_DIVIDE - _LEFT) / len(points), ""
    for number, (score, kept) in enumerate(points):
        x = round(_LEFT + step * (number + 0.5), 1)
        if number % (len(points) // 20 + 1) == 0:
            parts.append(_label(x, _BOTTOM + 25, str(number or "start")))
        if score and kept:
            line += f"H{x}V{_y(score.accuracy)}" if line else f"M{x} {_y(score.accuracy)}"
        parts.append(
            _point(x, score, _GREEN if kept else _GREY, kept) if score else _label(x, _BOTTOM + 4, "&#215;")
        )
    if line:
        parts.insert(0, f'<path d="{line}H{_DIVIDE}" fill="none" stroke="{_GREEN}" stroke-width="2"/>')
    for x, name, score in ((_DIVIDE + 60, "before", before), (_RIGHT - 40, "after", after)):
        parts.append(_label(x, _BOTTOM + 25, f"{name} {score.accuracy:.0%}" if score else name))
        parts += [_point(x, score, _BLUE, filled=True)] if score else []
    head = '<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 760 335" font-family="sans-serif" font-size="13">'
    return "\n".join([head, '<rect width="760" height="335" fill="white"/>', *parts, "</svg>\n"])


def _y(share: float) -> float:
    return round(_BOTTOM - share * (_BOTTOM - _TOP), 1)


def _label(x: float, y: float, text: str) -> str:
    return f'<text x="{x}" y="{y}" text-anchor="middle" fill="#344054">{text}</text>'


def _point(x: float, score: Score, colour: str, filled: bool) -> str:
    return (
        f'<g stroke="{colour}" stroke-width="1.5"><path d="M{x} {_y(score.low)}V{_y(score.high)}" opacity=".5"/>'
        f'<circle cx="{x}" cy="{_y(score.accuracy)}" r="5" fill="{colour if filled else "white"}"/></g>'
    )

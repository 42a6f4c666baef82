"""Draws milliseconds against a share of rows, on logarithmic axes, as SVG."""

import math
from dataclasses import dataclass

SIDE = 170
MARGIN = 50
SHARE_TICKS = {0.0001: "0.01%", 0.01: "1%", 1: "100%"}
TIME_TICKS = {1: "1 ms", 10: "10 ms", 100: "100 ms", 1000: "1 s", 10000: "10 s"}
STYLES = ['stroke="#0072b2"', 'stroke="#d55e00"', 'stroke="#000" stroke-dasharray="3"']


@dataclass
class Panel:
    title: str
    lines: dict[str, list[tuple[float, float]]]


def x_of(share: float) -> float:
    return round(SIDE * (math.log10(share) + 4) / 4, 1)


def y_of(milliseconds: float) -> float:
    return round(SIDE * (4 - math.log10(milliseconds)) / 4, 1)


def text(x: float, y: float, words: str, anchor: str = "middle") -> str:
    return f'<text x="{x}" y="{y}" text-anchor="{anchor}">{words}</text>'


def draw_panel(panel: Panel) -> list[str]:
    parts = [text(SIDE / 2, -10, panel.title)]
    for time, label in TIME_TICKS.items():
        parts += [
            f'<path d="M0 {y_of(time)}h{SIDE}" stroke="#ddd"/>',
            text(-4, y_of(time) + 4, label, "end"),
        ]
    parts += [text(x_of(share), SIDE + 16, label) for share, label in SHARE_TICKS.items()]
    for style, points in zip(STYLES, panel.lines.values(), strict=True):
        path = " ".join(f"{x_of(share)},{y_of(time)}" for share, time in points)
        parts.append(f'<polyline points="{path}" fill="none" stroke-width="2" {style}/>')
    return parts


def draw(panels: list[Panel]) -> str:
    width, height = len(panels) * (SIDE + MARGIN) + MARGIN // 2, SIDE + 2 * MARGIN
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}"'
        ' font-family="sans-serif" font-size="11">',
        '<rect width="100%" height="100%" fill="#fff"/>',
    ]
    for number, panel in enumerate(panels):
        parts += [
            f'<g transform="translate({MARGIN + number * (SIDE + MARGIN)} 30)">',
            *draw_panel(panel),
            "</g>",
        ]
    for number, (style, name) in enumerate(zip(STYLES, panels[0].lines, strict=True)):
        x, y = MARGIN + number * 120, height - 20
        parts += [
            f'<path d="M{x} {y}h24" stroke-width="2" {style}/>',
            text(x + 30, y + 4, name, "start"),
        ]
    return "\n".join([*parts, "</svg>\n"])

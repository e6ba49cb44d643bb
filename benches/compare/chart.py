"""Draws ratio against size as SVG: a panel for each operation, and a line for each series."""

import math

from cells import KIB, MIB, Cell, size_name
from report import LEAST_RATIO, grouped

COLOURS = {"one_host": "#0072b2", "tcp": "#d55e00"}
DASHES = {2: "none", 4: "6 3", 8: "2 2"}
COLUMNS, WIDTH, HEIGHT, LEGEND = 4, 250, 190, 44
# Both axes are logarithmic. A ratio beyond these is drawn on the edge.
LOWEST, HIGHEST = 0.25, 16


def x_of(size: int) -> float:
    return round(40 + (WIDTH - 60) * math.log(size / 8) / math.log(64 * MIB / 8), 1)


def y_of(ratio: float) -> float:
    share = math.log(min(max(ratio, LOWEST), HIGHEST) / LOWEST) / math.log(HIGHEST / LOWEST)
    return round(HEIGHT - 30 - (HEIGHT - 50) * share, 1)


def text(x: float, y: float, words: object, attributes: str = "") -> str:
    return f"<text x='{x}' y='{y}' {attributes}>{words}</text>"


def panel(operation: str, cells: list[Cell], ratios: dict[Cell, float]) -> list[str]:
    left, right, top, bottom = x_of(8), x_of(64 * MIB), y_of(HIGHEST), y_of(LOWEST)
    parts = [text(left, 13, operation, "style='font-weight: bold'")]
    parts.append(f"<path d='M{left} {y_of(LEAST_RATIO)}H{right}V{bottom}H{left}' fill='#f2f2f2'/>")
    for tick in 0.25, 0.5, 1, 2, 4, 8, 16:
        colour = "#555" if tick == 1 else "#ddd"
        parts.append(f"<path d='M{left} {y_of(tick)}H{right}' stroke='{colour}'/>")
        parts.append(text(left - 5, y_of(tick) + 4, tick, "text-anchor='end'"))
    for size in 8, 512, 32 * KIB, MIB, 64 * MIB:
        parts.append(f"<path d='M{x_of(size)} {top}V{bottom}' stroke='#ddd'/>")
        parts.append(text(x_of(size), bottom + 14, size_name(size), "text-anchor='middle'"))
    for (layout, name), series in grouped(cells, lambda cell: (cell.layout, cell.series)).items():
        points = sorted((x_of(cell.size or 8), cell.size, y_of(ratios[cell])) for cell in series)
        style = f"stroke='{COLOURS[layout]}' stroke-width='{0.8 if '+' in name else 1.8}'"
        parts.append(
            f"<polyline points='{' '.join(f'{x},{y}' for x, _, y in points)}' fill='none' {style} "
            f"stroke-dasharray='{DASHES.get(series[0].pes, 'none')}'>"
            f"<title>{layout}:{name}</title></polyline>"
        )
        for cell in series:
            if ratios[cell] < LEAST_RATIO or len(series) == 1:
                parts.append(
                    f"<circle cx='{x_of(cell.size or 8)}' cy='{y_of(ratios[cell])}' r='2' "
                    f"fill='{COLOURS[layout]}'><title>{cell.key}: {ratios[cell]:.2f}</title></circle>"
                )
    return parts


def draw(ratios: dict[Cell, float]) -> str:
    panels = grouped((cell for cell in ratios if cell.size), lambda cell: (cell.operation,))
    height = LEGEND + HEIGHT * math.ceil(len(panels) / COLUMNS)
    title = "symheap's speed as a multiple of the best peer's, by size in bytes"
    legend = (
        f"<tspan fill='{COLOURS['one_host']}'>Blue is one host</tspan> and "
        f"<tspan fill='{COLOURS['tcp']}'>orange is TCP</tspan>. Solid is 2 PEs, dashed 4 and dotted 8. "
        f"Thin lines have private or shifted buffers. Grey is below {LEAST_RATIO}."
    )
    parts = [
        f"<svg xmlns='http://www.w3.org/2000/svg' width='{COLUMNS * WIDTH}' height='{height}'>",
        "<style>text { font: 11px sans-serif }</style><rect width='100%' height='100%' fill='white'/>",
        text(x_of(8), 16, title, "style='font-weight: bold'"),
        text(x_of(8), 32, legend),
    ]
    for index, ((operation,), cells) in enumerate(panels.items()):
        row, column = divmod(index, COLUMNS)
        parts.append(f"<g transform='translate({column * WIDTH} {LEGEND + row * HEIGHT})'>")
        parts += [*panel(operation, cells, ratios), "</g>"]
    return "\n".join([*parts, "</svg>\n"])

"""Turns samples into Markdown: the findings, worst first, and the short tables for the manual."""

import math
import statistics
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from typing import TypeVar

from cells import LAYOUTS, OURS, Cell, Quotient
from samples import Samples, is_peer
from sides import BENCHES

LEAST_RATIO = 0.9
MOST_INVERSION = 1.3
# The median is shown too if it is this many times the figure.
FAR = 1.25
# The findings list at least this many cells, flagged or not.
WORST = 40

T = TypeVar("T")


def grouped(
    items: Iterable[T], key: Callable[[T], tuple[str, ...]]
) -> dict[tuple[str, ...], list[T]]:
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return groups


def digits(value: float | None) -> str:
    if value is None:
        return ""
    return f"{value:.0f}" if value >= 100 else f"{value:.3g}"


def flagged(value: float | None, is_short: bool) -> str:
    return f"**{digits(value)}**" if is_short else digits(value)


def table(title: str, header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """Leaves out the columns that are empty, and the table if it has no row."""
    columns = [(name, *rest) for name, *rest in zip(header, *rows) if any(rest)]
    if not columns:
        return ""
    lines = list(zip(*columns))
    lines.insert(1, ("---",) * len(columns))
    return f"### {title}\n\n" + "".join(f"| {' | '.join(line)} |\n" for line in lines) + "\n"


def read_targets() -> dict[tuple[str, str], float | None]:
    lines = (BENCHES / "targets.tsv").read_text().splitlines()
    header, *rows = (line.split("\t") for line in lines if not line.startswith("#"))
    return {
        (layout, row): None if target == "-" else float(target)
        for row, *targets in rows
        for layout, target in zip(header[1:], targets)
    }


class Report:
    def __init__(self, samples: Samples, cells: list[Cell], quotients: list[Quotient]) -> None:
        self.samples, self.quotients, self.targets = samples, quotients, read_targets()
        self.cells = [cell for cell in cells if samples.columns(cell)]
        self.ratios = {cell: ratio for cell in self.cells if (ratio := samples.ratio(cell))}
        columns = {column for cell in self.cells for column in samples.columns(cell)}
        sides = {column.split(".")[0] for column in columns if not is_peer(column)}
        self.extras = sorted(sides - {OURS, "floor"})

    def shown(self, cell: Cell, column: str) -> str:
        figure = self.samples.figure(cell, column)
        if figure is None:
            return self.samples.failures[cell.key].get(column, "")
        text, median = digits(cell.unit.shown(figure)), self.samples.median(cell, column)
        if median > FAR * figure or figure > FAR * median:
            return f"{text} (median {digits(cell.unit.shown(median))})"
        return text

    def peer(self, cell: Cell) -> list[str]:
        if best := self.samples.best_peer(cell):
            return [self.shown(cell, best[1]), best[1]]
        failures = self.samples.failures[cell.key]
        return [", ".join(sorted({failures[peer] for peer in filter(is_peer, failures)})), ""]

    def target(self, cell: Cell) -> float:
        return self.targets.get((cell.layout, cell.row)) or LEAST_RATIO

    def is_short(self, cell: Cell) -> bool:
        return self.ratios.get(cell, math.inf) < self.target(cell)

    def inversions(self) -> list[tuple[float, Cell, Cell]]:
        """Each cell that takes far longer than a larger one: how many times, it, and that one."""
        times = {cell: time for cell in self.cells if (time := self.samples.figure(cell, OURS))}
        found = []
        for series in grouped(times, lambda cell: (cell.layout, cell.series)).values():
            series.sort(key=lambda cell: cell.size or 0)
            for index, cell in enumerate(series[:-1]):
                larger = min(series[index + 1 :], key=times.__getitem__)
                found.append((times[cell] / times[larger], cell, larger))
        return sorted((each for each in found if each[0] >= MOST_INVERSION), key=lambda x: -x[0])

    def suspects(self) -> set[Cell]:
        inverted = (cell for _, *pair in self.inversions() for cell in pair)
        return {*filter(self.is_short, self.cells), *inverted, *filter(self.has_failed, self.cells)}

    def has_failed(self, cell: Cell) -> bool:
        return not all(map(is_peer, self.samples.failures[cell.key]))

    def worst(self, everything: bool = False) -> str:
        cells = sorted(self.cells, key=lambda cell: self.ratios.get(cell, math.inf))
        short = sum(ratio < LEAST_RATIO for ratio in self.ratios.values())
        title = f"Worst ratios: {short} of {len(self.ratios)} are below {LEAST_RATIO}"
        rows = []
        for cell in cells if everything else cells[: max(WORST, short)]:
            ratio = flagged(self.ratios.get(cell), self.ratios.get(cell, 1) < LEAST_RATIO)
            ours = [self.shown(cell, side) for side in (OURS, *self.extras)]
            rows.append([ratio, cell.key, cell.unit.name, *ours, *self.peer(cell)])
        header = ["ratio", "cell", "unit", OURS, *self.extras, "best peer", "which"]
        return table(f"{title}, after {self.samples.runs} runs", header, rows)

    def inverted(self) -> str:
        return table(
            f"Sizes that take {MOST_INVERSION} times as long as a larger one",
            ["times", "cell", "larger"],
            [[f"**{digits(times)}**", a.key, b.name] for times, a, b in self.inversions()],
        )

    def failed(self) -> str:
        failures = [
            (why, column, cell)
            for cell in self.cells
            for column, why in self.samples.failures[cell.key].items()
        ]
        rows = [
            [why, column, f"{found[0][2].key}", str(len(found))]
            for (column, why, _, _), found in grouped(
                failures, lambda each: (each[1], each[0], each[2].layout, each[2].operation)
            ).items()
        ]
        rows.sort(key=lambda row: is_peer(row[1]))
        return table("Failures, which give no ratio", ["what", "side", "first cell", "cells"], rows)

    def against_extras(self) -> str:
        rows = []
        for (layout, operation), cells in grouped(
            self.cells, lambda c: (c.layout, c.operation)
        ).items():
            row = [f"{layout}:{operation}"]
            for extra in self.extras:
                pairs = (
                    [self.samples.figure(cell, side) for side in (OURS, extra)] for cell in cells
                )
                speeds = [ours / theirs for ours, theirs in pairs if ours and theirs]
                spread = f" ({digits(min(speeds))} to {digits(max(speeds))})" if speeds[1:] else ""
                row.append(digits(statistics.geometric_mean(speeds)) + spread if speeds else "")
            rows += [row] if any(row[1:]) else []
        return table("Speed as a multiple of symheap's", ["operation", *self.extras], rows)

    def named_rows(self, layout: str) -> str:
        order = {row: index for index, (_, row) in enumerate(self.targets)}
        cells = [cell for cell in self.cells if cell.row and cell.layout == layout]
        ours = [side + suffix for side in (OURS, *self.extras) for suffix in ("", ".rust")]
        rows = [
            [cell.row, cell.unit.name, *(self.shown(cell, column) for column in ours)]
            + [*self.peer(cell), flagged(self.ratios.get(cell), self.is_short(cell))]
            + [digits(self.targets.get((layout, cell.row))), self.shown(cell, "floor")]
            for cell in sorted(cells, key=lambda cell: order.get(cell.row, len(order)))
        ]
        header = ["row", "unit", OURS, "Rust API", *ours[2:], "best peer", "which", "ratio"]
        return table(LAYOUTS[layout], [*header, "target", "floor"], rows)

    def operations(self) -> str:
        rows = []
        for (operation,), cells in grouped(self.ratios, lambda cell: (cell.operation,)).items():
            if len(cells) <= len(LAYOUTS) and all(cell.row for cell in cells):
                continue
            row = [operation]
            for layout in LAYOUTS:
                ratios = {cell: self.ratios[cell] for cell in cells if cell.layout == layout}
                if not ratios:
                    row += ["", ""]
                    continue
                worst = min(ratios, key=ratios.__getitem__)
                lowest = flagged(ratios[worst], ratios[worst] < LEAST_RATIO)
                where = worst.name.removeprefix(operation).lstrip("./")
                row.append(digits(statistics.geometric_mean(ratios.values())))
                row.append(f"{lowest} at {where}" if where else lowest)
            rows.append(row)
        header = ["operation", "one host", "its worst", "TCP", "its worst"]
        return table("Ratios by operation: the geometric mean, and the worst cell", header, rows)

    def quotient(self, quotient: Quotient, side: str) -> str:
        costs = []
        for term in filter(None, (quotient.dividend, quotient.divisor)):
            key, _, column = term.partition(" ")
            cell = next((cell for cell in self.cells if cell.key == key), None)
            column = column if is_peer(column) else side + column
            cost = self.samples.figure(cell, column) if cell else None
            if cell is None or cost is None:
                return ""
            costs.append(cost if quotient.divisor else cell.unit.shown(cost))
        value = quotient.factor * costs[0] / (costs[1] if quotient.divisor else 1)
        return flagged(value, value > (quotient.at_most or math.inf))

    def derived(self) -> str:
        rows = []
        for quotient in self.quotients:
            values = [self.quotient(quotient, side) for side in (OURS, *self.extras)]
            layout = LAYOUTS[quotient.dividend.partition(":")[0]]
            rows += (
                [[quotient.what, layout, *values, digits(quotient.at_most)]] if any(values) else []
            )
        return table("Derived figures", ["what", "where", OURS, *self.extras, "at most"], rows)

    def findings(self) -> str:
        return self.worst() + self.inverted() + self.failed() + self.against_extras()

    def tables(self) -> str:
        return "".join(map(self.named_rows, LAYOUTS)) + self.operations() + self.derived()

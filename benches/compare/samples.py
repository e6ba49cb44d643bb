"""The raw samples, their file, and the statistic that makes figures of them."""

import statistics
from collections import defaultdict
from pathlib import Path

from cells import OURS, Cell

HEADER = "run\tcell\tcolumn\tcost"


def is_peer(column: str) -> bool:
    return column.startswith(("ompi", "pthreads"))


class Samples:
    """A result is a cost, or a word for a failure. Each is filed by a cell's key and a column."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.costs: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
        self.failures: dict[str, dict[str, str]] = defaultdict(dict)
        self.runs = 0
        for line in path.read_text().splitlines()[1:]:
            run, key, column, result = line.split("\t")
            self._file(int(run), key, column, result)

    def _file(self, run: int, key: str, column: str, result: str) -> None:
        self.runs = max(self.runs, run)
        try:
            cost = float(result)
        except ValueError:
            self.failures[key][column] = result
        else:
            self.costs[key][column].append(cost)

    def add(self, run: int, cell: Cell, column: str, result: str) -> None:
        with self.path.open("a") as file:
            print(run, cell.key, column, result, sep="\t", file=file)
        self._file(run, cell.key, column, result)

    def columns(self, cell: Cell) -> set[str]:
        return {*self.costs[cell.key], *self.failures[cell.key]}

    def figure(self, cell: Cell, column: str) -> float | None:
        """The lower quartile of the runs. Noise mostly adds time, but one run can also be lucky."""
        costs = self.costs[cell.key].get(column)
        if not costs or self.failures[cell.key].get(column) == "wrong":
            return None
        if cell.mean or len(costs) == 1:
            return statistics.fmean(costs)
        return statistics.quantiles(costs, n=4, method="inclusive")[0]

    def median(self, cell: Cell, column: str) -> float:
        return statistics.median(self.costs[cell.key][column])

    def best_peer(self, cell: Cell) -> tuple[float, str] | None:
        peers = filter(is_peer, self.columns(cell))
        return min(
            ((cost, peer) for peer in peers if (cost := self.figure(cell, peer))), default=None
        )

    def ratio(self, cell: Cell, column: str = OURS) -> float | None:
        """The column's speed as a multiple of the best peer's. No peer's figure means no ratio."""
        best, ours = self.best_peer(cell), self.figure(cell, column)
        return best[0] / ours if best and ours else None

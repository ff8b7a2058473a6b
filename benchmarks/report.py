"""What a suite found, and its Markdown form."""

from dataclasses import dataclass, field
from typing import Any

from benchmarks.measure import Measurement

Row = dict[str, str]


@dataclass
class Report:
    notes: list[str] = field(default_factory=list)
    rows: list[Row] = field(default_factory=list)
    targets: list[Row] = field(default_factory=list)
    faults: list[str] = field(default_factory=list)  # failed runs and wrong records
    data: dict[str, Any] = field(default_factory=dict)  # the unrounded figures

    def keep(self, workload: str, results: dict[str, Measurement]) -> None:
        self.data[workload] = {name: vars(result) for name, result in results.items()}
        self.faults += [f"{workload}: {name} {r.error}" for name, r in results.items() if r.error]

    def at_most(self, what: str, value: float, limit: float, unit: str = "x") -> None:
        self._target(what, value, f"at most {limit:g}", unit, value <= limit)

    def at_least(self, what: str, value: float, limit: float, unit: str = "x") -> None:
        self._target(what, value, f"at least {limit:g}", unit, value >= limit)

    def _target(self, what: str, value: float, bound: str, unit: str, met: bool) -> None:
        measured = f"{value:,.{2 if value < 100 else 0}f}{unit}"
        self.targets.append(
            {"target": what, "measured": measured, "bound": bound + unit, "met": "yes" if met else "**no**"}
        )

    def markdown(self) -> str:
        faults = "\n".join(f"- **Fault:** {fault}" for fault in self.faults)
        parts = ["\n".join(self.notes), _table(self.rows), _table(self.targets), faults]
        return "\n\n".join(part for part in parts if part)


def figures(result: Measurement) -> Row:
    """The cells that most tables have."""
    if result.error:
        return {"seconds": "failed"}
    return {
        "seconds": f"{result.median:.2f}",
        "range": f"{min(result.seconds):.2f} to {max(result.seconds):.2f}",
        "peak MB": f"{result.peak_bytes / 1e6:,.0f}",
        "output MB": f"{result.output_bytes / 1e6:,.1f}",
    }


def ratio(result: Measurement, base: Measurement | None) -> str:
    return "" if base is None or base.error or result.error else f"{result.median / base.median:.2f}x"


def _table(rows: list[Row]) -> str:
    if not rows:
        return ""
    heads = list(dict.fromkeys(head for row in rows for head in row))
    widths = {head: max(3, len(head), *(len(row.get(head, "")) for row in rows)) for head in heads}
    top = [{head: head for head in heads}, {head: "-" * widths[head] for head in heads}]
    lines = (" | ".join(row.get(head, "").ljust(widths[head]) for head in heads) for row in top + rows)
    return "\n".join(f"| {line} |" for line in lines)

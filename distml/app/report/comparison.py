"""A comparison of learners: as a page of its own, and as a section of the report."""

from typing import Any

from distml.app.comparison import table
from distml.app.report.charts import ticks
from distml.app.report.rendering import write_page
from distml.data.paths import PathLike


def write_comparison(path: PathLike, comparison: dict[str, Any]) -> None:
    """Write the page of `distml compare`."""
    content = {"facts": comparison, "comparison": comparison_section(comparison)}
    write_page(path, "compare.html", content)


def comparison_section(comparison: dict[str, Any]) -> dict[str, Any]:
    """Positions are percentages of the width."""
    records = comparison["learners"]
    ends = [end for record in records for end in record["interval"] or ()]
    marks = ticks(min(ends), max(ends), 4)

    def places(*values: float) -> list[float]:
        return [100 * (value - marks[0]) / (marks[-1] - marks[0]) for value in values]

    return {
        "headings": table.headings(comparison),
        "rows": [
            (table.cells(r), r["interval"] and places(r["score"], *r["interval"])) for r in records
        ],
        "ticks": list(zip(places(*marks), (f"{100 * mark:.3g}%" for mark in marks), strict=True)),
        "remarks": table.remarks(comparison),
    }

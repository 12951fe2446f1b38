"""`distml compare`."""

import time
from argparse import Namespace
from typing import Any

from distml.app.cli.learners import build_learner, preparation_of
from distml.app.cli.messages import Result, aligned
from distml.app.cli.paths import check_paths, data_title, layout_of, require_page_name
from distml.app.cli.runtime import running
from distml.app.cli.weights import weighted_data
from distml.app.comparison import table


def compare(arguments: Namespace) -> Result:
    started = time.time()
    check_paths(arguments)
    if arguments.output:
        require_page_name(arguments.output)
    auto = build_learner(arguments)[0].set_params(refit=False)
    with running(arguments), weighted_data(arguments, layout_of(arguments)) as (data, _, weights):
        auto._fit(*preparation_of(arguments).suited_to(data), started, weights)
    facts = table.comparison_of(auto) | {
        "data": data_title(arguments),
        "rows": len(data.X),
        "columns": data.X.shape[1],
        "classes": len(auto.classes_),
        "seconds": round(time.time() - started, 1),
    }
    lines = table_lines(facts)
    if arguments.output:
        from distml.app.report.comparison import write_comparison

        write_comparison(arguments.output, facts)
        facts["output"] = arguments.output
        lines.append(f"wrote {arguments.output}")
    return Result(facts, lines)


def table_lines(comparison: dict[str, Any]) -> list[str]:
    rows = [table.headings(comparison), *map(table.cells, comparison["learners"])]
    return [*aligned(rows), *table.remarks(comparison)]

"""`distml info`."""

from argparse import Namespace
from collections.abc import Iterator
from typing import Any

from distml.cli.messages import Result
from distml.cli.paths import layout_of
from distml.cli.runtime import running
from distml.describe import describe_data, describe_model
from distml.io.models import is_model_file

_LISTED = 12


def info(arguments: Namespace) -> Result:
    with running(arguments):
        if is_model_file(arguments.file):
            facts = describe_model(arguments.file)
        else:
            facts = describe_data(arguments.file, layout_of(arguments))
    return Result(facts, list(_outline(facts)))


def _outline(facts: dict[str, Any], indent: str = "") -> Iterator[str]:
    entries = list(facts.items())
    shown = entries[: 2 * _LISTED] if indent else entries
    for name, value in shown:
        if isinstance(value, dict):
            yield f"{indent}{name}:"
            yield from _outline(value, f"{indent}  ")
        elif isinstance(value, list):
            rest = f", and {len(value) - _LISTED:,} more" if len(value) > _LISTED else ""
            yield f"{indent}{name}: {', '.join(map(str, value[:_LISTED]))}{rest}"
        else:
            yield f"{indent}{name}: {value}"
    if len(shown) < len(entries):
        yield f"{indent}and {len(entries) - len(shown):,} more"

"""The entry point. A command's module is imported only when it runs, so `--help` is instant."""

import atexit
import gc
from collections.abc import Sequence
from pkgutil import resolve_name

from distml.app.cli import runtime
from distml.app.cli.messages import checked_stdout, logging_to_stderr, show_result
from distml.app.cli.parser import build_parser


def main(argv: Sequence[str] | None = None) -> int:
    """Run one command and return its exit code."""
    if argv is None:  # the process is ours
        _collect_seldom()

    def command() -> None:
        with checked_stdout():
            arguments = build_parser().parse_args(argv)
            with logging_to_stderr(quiet=arguments.quiet):
                result = resolve_name(f"distml.app.cli.{arguments.handler}")(arguments)
            show_result(result, as_json=arguments.json)

    return runtime.exit_code(command)


def _collect_seldom() -> None:
    """Searching the imported modules for garbage would take a quarter of a small job's time."""
    gc.set_threshold(20_000)
    atexit.register(gc.freeze)

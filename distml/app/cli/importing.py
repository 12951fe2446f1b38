"""`distml import`."""

from argparse import Namespace
from typing import Any

from distml.app.cli.messages import Result
from distml.app.cli.paths import check_paths, layout_of, require_hdf5_name
from distml.app.cli.runtime import running
from distml.catalog import resolve
from distml.data.importers.formats import import_data
from distml.data.layout import CORPORA

_SPEECH_FLAGS = {
    "hop_ms": CORPORA,
    "window": CORPORA,
    "test_every": ("speech",),
    "speaker": ("speech",),
    "channel": ("speech",),
}


def import_files(arguments: Namespace) -> Result:
    speech = {name: v for name in _SPEECH_FLAGS if (v := getattr(arguments, name)) is not None}
    for name in speech:
        if arguments.format not in _SPEECH_FLAGS[name]:
            flag = name.removesuffix("_ms").replace("_", "-")
            raise ValueError(f"--{flag} needs --format {' or '.join(_SPEECH_FLAGS[name])}")
    with running(arguments):
        if arguments.format in CORPORA:
            return _import_corpus(arguments, speech)
        check_paths(arguments)
        require_hdf5_name(arguments.output)
        layout = layout_of(arguments, needs_label=not arguments.no_label)
        n_rows, n_columns = import_data(arguments.data, arguments.output, **vars(layout))
    return Result(
        {"rows": n_rows, "columns": n_columns, "output": arguments.output},
        [f"wrote {n_rows:,} rows of {n_columns:,} columns to {arguments.output}"],
    )


def _import_corpus(arguments: Namespace, options: dict[str, Any]) -> Result:
    if len(arguments.data) > 1:
        raise ValueError(f"--format {arguments.format} takes one folder")
    written = resolve(f"import_{arguments.format}")(arguments.data[0], arguments.output, **options)
    files = {split: str(path) for split, path in written.items()}
    return Result(files, [f"wrote {path}" for path in files.values()])

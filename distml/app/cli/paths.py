"""What the flags say about a command's files. `import` needs this, and no estimator."""

from argparse import Namespace
from dataclasses import fields
from pathlib import Path
from typing import Any

from distml.data.hdf5.files import is_hdf5
from distml.data.importers.formats import check_options
from distml.data.layout import Layout
from distml.data.locations import locate
from distml.data.paths import check_output


def layout_of(arguments: Namespace, **options: Any) -> Layout:
    """Collect the flags that say how to read data. They win over `options`."""
    flags = {field.name: getattr(arguments, field.name, None) for field in fields(Layout)}
    for option in ("drop", "categories", "missing"):
        flags[option] = tuple(word for words in flags[option] or () for word in words.split(","))
    return Layout(**options | {name: value for name, value in flags.items() if value is not None})


def data_title(arguments: Namespace) -> str:
    """Name the data without its folder, which is nobody else's business."""
    return ", ".join(Path(path).name for path in arguments.data)


def check_paths(arguments: Namespace, *more_data: str) -> None:
    """Raise before any work is done at a missing input, an idle option or an unwritable output."""
    others = [getattr(arguments, name, None) for name in ("model", "baseline", "label", "weights")]
    data = locate([*arguments.data, *more_data])
    check_options(data, layout_of(arguments))
    inputs = [*data, *filter(None, others)]
    if getattr(arguments, "output", None):
        check_output(arguments.output, inputs)
        _keep_other_kind(arguments.output, is_model="learner" in arguments)


def require_hdf5_name(output: str) -> None:
    if Path(output).suffix.lower() not in (".h5", ".hdf5", ".hdf"):
        raise ValueError(f"{output} will be HDF5, so end it in .h5")


def require_page_name(output: str) -> None:
    if Path(output).suffix.lower() not in (".html", ".htm"):
        raise ValueError(f"{output} will be a web page, so end it in .html")


def _keep_other_kind(output: str, *, is_model: bool) -> None:
    """Models and data share an extension, so a slip could put one in the place of the other."""
    if not is_hdf5(output):
        return
    from distml.app.model_files import is_model_file

    try:
        was_model = is_model_file(output)
    except (OSError, ValueError):  # a damaged file may be replaced
        return
    if was_model != is_model:
        held = "a model" if was_model else "data"
        raise ValueError(
            f"cannot write {output}: it holds {held}; delete it or choose another name"
        )

"""Model files: self-contained HDF5 with a format version."""

from pathlib import Path
from typing import Any

from distml import __version__
from distml.io.atomic import PathLike, new_hdf5
from distml.io.source import open_hdf5
from distml.io.tree import read_tree, write_tree

FORMAT_VERSION = 1


def save(model: Any, path: PathLike) -> None:
    """Write one of our estimators, or a `Pipeline` of them, atomically.

    Training rows that the model needs are copied into the file. A `callback` is not saved.
    """
    with new_hdf5(path) as file:
        file.attrs.update(format="distml model", format_version=FORMAT_VERSION, distml=__version__)
        write_tree(file, model)


def load(path: PathLike) -> Any:
    """Read a model that `save` wrote. Training rows beyond the memory budget stay in the file."""
    with open_hdf5(Path(path).resolve()) as file:
        if file.attrs.get("format") != "distml model":
            raise ValueError(f"{path} is not a distml model file")
        if (version := file.attrs["format_version"]) > FORMAT_VERSION:
            raise ValueError(
                f"{path} has format version {version}, but distml {__version__} reads up to "
                f"{FORMAT_VERSION}; upgrade distml"
            )
        try:
            return read_tree(file)
        except (KeyError, OSError, TypeError, ValueError) as error:
            raise ValueError(f"{path} is damaged: {error}") from error

"""The parts of a table that Dask, Spark or Hive wrote, with the columns in their folders' names."""

import os
from collections.abc import Iterator

import pyarrow as pa

from distml.data.locations import Location, is_folder, table_files

# The name and the value in each of a part's folders like label=ash.
Keys = tuple[tuple[str, str | None], ...]


def parts_of(paths: list[Location]) -> Iterator[tuple[Location, Keys]]:
    """Yield each file with its keys. Folders that hold all the paths given say nothing."""
    root = os.path.commonpath(list(map(os.path.abspath, paths)))
    for path in paths:
        for part in table_files(path) if is_folder(path) else [path]:
            yield part, _keys(os.path.relpath(part, root).split(os.sep)[:-1])  # noqa: PTH206


def _keys(folders: list[str]) -> Keys:
    if not (folders := [folder for folder in folders if "=" in folder]):
        return ()
    from pyarrow import dataset

    # As text, so that a label comes back as it was typed.
    schema = pa.schema([(folder.partition("=")[0], pa.string()) for folder in folders])
    values = dataset.get_partition_keys(
        dataset.HivePartitioning(schema).parse("/".join([*folders, ""]))
    )
    return tuple((name, values.get(name)) for name in schema.names)


def with_keys(batch: pa.RecordBatch, keys: Keys) -> pa.RecordBatch:
    """Add a column for each key that the file does not hold itself."""
    for name, value in keys:
        if name not in batch.schema.names:
            batch = batch.append_column(name, pa.repeat(pa.scalar(value, pa.string()), len(batch)))
    return batch

"""Arrays whose dimensions have names, as in netCDF and in the Zarr that xarray writes.

Besides what any array has, a *variable* has `dimensions`, `attributes`, and a method
`along(axis)` that returns it with that axis first.
"""

import posixpath
from collections.abc import Mapping
from typing import Any

from distml.core.names import is_label_name
from distml.data.importers.containers import Contents, choose, members_of
from distml.data.layout import Layout
from distml.data.members import choose_features


def choose_variables(variables: Mapping[str, Any], layout: Layout) -> Contents:
    """Find the features and labels. Rows run along the dimension that the labels do."""
    label = layout.label or (layout.expected and layout.expected.label)
    data = _data_variables(variables, {layout.features, label, layout.groups, layout.id})
    name, *others = names = choose_features(members_of(data), layout.features)
    folder = posixpath.dirname(name)
    beside = {key: v for key, v in data.items() if posixpath.dirname(key) == folder}
    labels = [key for key in beside if label in (key, posixpath.basename(key))]
    labels = labels or [key for key in beside if is_label_name(posixpath.basename(key))]
    features = _by_rows(data[name], [data[key] for key in labels if len(data[key].shape) == 1])
    rows, *columns = features.dimensions
    if others and any(data[key].dimensions != (rows,) for key in others):
        raise ValueError(f"the variables {', '.join(names)} do not share one dimension")
    arrays = {key: v for key, v in data.items() if v.dimensions == (rows,) or key in labels}
    own = [posixpath.join(folder, each) for each in ("lengths", "feature_names")]
    arrays |= {key: data[key] for key in own if key in data} | {name: features}
    if (ids := variables.get(posixpath.join(folder, rows))) and ids.dimensions == (rows,):
        arrays.setdefault(posixpath.join(folder, "ids"), ids)
    titles = variables.get(posixpath.join(folder, columns[0])) if len(columns) == 1 else None
    if titles and titles.dtype.kind not in "biuf":
        arrays[posixpath.join(folder, "feature_names")] = titles
    return choose(arrays, layout)._replace(marks_gaps=features.marks_gaps)


def _data_variables(variables: Mapping[str, Any], asked: set[Any]) -> dict[str, Any]:
    """Leave out scalars, and coordinates and their bounds: a map's `y` is no label."""
    bounds = {str(variable.attributes.get("bounds")) for variable in variables.values()}

    def is_data(name: str, variable: Any) -> bool:
        is_coordinate = variable.dimensions == (name,) or name in bounds
        return bool(variable.shape) and (name in asked or not is_coordinate)

    return {
        path: variable
        for path, variable in variables.items()
        if path in asked or is_data(posixpath.basename(path), variable)
    }


def _by_rows(features: Any, labels: list[Any]) -> Any:
    if len(labels) != 1:
        return features
    if (dimension := labels[0].dimensions[0]) not in features.dimensions:
        raise ValueError(
            f"the labels run along {dimension!r}, but the features' dimensions are "
            f"{', '.join(map(repr, features.dimensions))}"
        )
    return features.along(features.dimensions.index(dimension))

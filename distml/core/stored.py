"""What a model file holds of an estimator: its options, and the attributes that it declares."""

from collections.abc import Callable, Mapping
from copy import deepcopy
from inspect import signature
from typing import Any

State = dict[str, Any]

# These steer a running fit and are no part of its result. A Pipeline's `memory` holds pickles.
_UNSAVED_OPTIONS = ("callback", "memory")

# Format 1 held each estimator's `vars`. These are its private names, with today's stored names.
_FORMAT_1_NAMES = {
    "_frame": "frame",
    "_forms": "forms",
    "_metrics": "metrics",
    "_sklearn_output_config": "set_output",
}


class Stored:
    """The fitted attributes that a class adds to a model file. Assign it to `_stored`.

    A class also has its bases' declarations. A stored name never changes its meaning.

    Parameters
    ----------
    *public : str
        Attributes that are stored under their own names.
    private : dict
        Stored names, each with the attribute or settable property that holds its value.
    earlier : dict
        For each option or stored name that older files lack, the value that means what they meant.
    upgrade : callable
        Edits in place the options and stored values of any file, before `earlier` fills the gaps.
    unsaved : tuple of str
        Attributes that a loaded model does without, such as caches.
    """

    def __init__(
        self,
        *public: str,
        private: Mapping[str, str] | None = None,
        earlier: Mapping[str, Any] | None = None,
        upgrade: Callable[[State], None] | None = None,
        unsaved: tuple[str, ...] = (),
    ) -> None:
        self.attributes = {name: name for name in public} | dict(private or {})
        self.earlier, self.upgrade, self.unsaved = dict(earlier or {}), upgrade, unsaved


_SET_BY_SCIKIT_LEARN = Stored(
    "n_features_in_", "feature_names_in_", private={"set_output": "_sklearn_output_config"}
)


def declarations(kind: type) -> list[Stored]:
    """Return the declarations of a class and its bases, the bases first."""
    return [vars(base)["_stored"] for base in reversed(kind.__mro__) if "_stored" in vars(base)]


def stored_state(estimator: Any) -> State:
    """Return an estimator's options and, if it is fitted, its declared attributes."""
    kind = type(estimator)
    names = {name: name for name in _options(kind)} | _attributes(kind)
    return {name: getattr(estimator, own) for name, own in names.items() if hasattr(estimator, own)}


def restored(kind: type, state: State) -> Any:
    """Rebuild an estimator from what `stored_state` returned, in this or an earlier release."""
    estimator, unknown = _rebuilt(kind, state)
    if unknown:
        raise ValueError(
            f"{kind.__name__} has no {next(iter(unknown))!r}; "
            "if a later release wrote the file, upgrade distml"
        )
    return estimator


def restored_from_format_1(kind: type, attributes: State) -> Any:
    """Rebuild an estimator from its `vars`, which include any that its user had set."""
    state = {_FORMAT_1_NAMES.get(name, name): value for name, value in attributes.items()}
    estimator, unknown = _rebuilt(kind, state)
    for name, value in unknown.items():
        if not name.startswith("_") and name not in _UNSAVED_OPTIONS:
            vars(estimator)[name] = value
    return estimator


def _rebuilt(kind: type, state: State) -> tuple[Any, State]:
    """Return the estimator, and the part of the state that it has no place for."""
    options, attributes = _options(kind), _attributes(kind)
    state, earlier = dict(state), State()
    for declaration in declarations(kind):
        if declaration.upgrade:
            declaration.upgrade(state)
        earlier |= declaration.earlier
    expected = [*options, *attributes] if "n_features_in_" in state else options
    state = {name: deepcopy(earlier[name]) for name in expected if name in earlier} | state
    # Today's default may not be what the file meant. Only scikit-learn's are taken on trust.
    if kind.__module__.startswith("distml.") and (lacking := set(options) - set(state)):
        raise ValueError(f"{kind.__name__} has no stored or `earlier` value of {min(lacking)!r}")
    estimator = kind(**{name: state.pop(name) for name in options if name in state})
    for name, own in attributes.items():
        if name in state:
            setattr(estimator, own, state.pop(name))
    return estimator, state


def _options(kind: type) -> list[str]:
    return [name for name in signature(kind).parameters if name not in _UNSAVED_OPTIONS]


def _attributes(kind: type) -> dict[str, str]:
    # A Pipeline's `n_features_in_` is its first step's.
    own = declarations(kind)
    parts = [_SET_BY_SCIKIT_LEARN, *own] if own else []
    return {name: attribute for part in parts for name, attribute in part.attributes.items()}

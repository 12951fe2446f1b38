"""A learner's flags, from its signature and docstring, so that it needs no code here."""

import argparse
import ast
import inspect
import re
from typing import Any

from distml.catalog import ESTIMATORS, resolve

# --seed stands for the first, and the others make sense only in a script.
_NO_FLAG = ("random_state", "callback", "warm_start")
_WORDS = {"none": None, "true": True, "false": False}
_PREFIX = "learner."


def add_learner_flags(parser: argparse.ArgumentParser, group: Any, name: str) -> None:
    """Add a flag for each option of the estimators that `train` fits under this name."""
    taken = set(_NO_FLAG)
    for estimator in _estimators(name):
        descriptions = _descriptions(type(estimator))
        for option, default in estimator.get_params(deep=False).items():
            if option not in taken:
                taken.add(option)
                flag = f"--{option.replace('_', '-')}"
                if flag in parser._option_string_actions:  # it means something else here
                    flag = f"--learner{flag[1:]}"
                _add_flag(group, flag, option, default, descriptions.get(option, ""))


def build_learner(arguments: argparse.Namespace) -> list[Any]:
    """Return the estimators that the flags describe, in the order that they are fitted."""
    given = {
        name.removeprefix(_PREFIX): value
        for name, value in vars(arguments).items()
        if name.startswith(_PREFIX)
    }
    given["random_state"] = arguments.seed
    estimators = _estimators(arguments.learner)
    for estimator in estimators:
        estimator.set_params(
            **{name: given[name] for name in given.keys() & estimator.get_params()}
        )
        inner = [name for name in estimator.get_params() if name.endswith("__random_state")]
        estimator.set_params(**dict.fromkeys(inner, arguments.seed))
    return estimators


def literal(text: str) -> Any:
    """Read a flag's value: a number, none, a list or dict, or a word."""
    if text.lower() in _WORDS:
        return _WORDS[text.lower()]
    try:
        return ast.literal_eval(text)
    except (ValueError, SyntaxError):
        return text


def _estimator_or_literal(text: str) -> Any:
    """An estimator goes by its class or its command."""
    for name, entry in ESTIMATORS.items():
        if text.lower() in (name.lower(), entry.command):
            return resolve(name)()
    return literal(text)


def _estimators(name: str) -> list[Any]:
    """A learner that only transforms is followed by a vote, and a vote chooses its own size."""
    estimators = [resolve(name)()]
    if not hasattr(estimators[0], "predict"):
        estimators.append(resolve("KNeighborsClassifier")())
    if hasattr(estimators[-1], "kneighbors"):
        for estimator in estimators:
            if "n_neighbors" in estimator.get_params():
                estimator.set_params(n_neighbors="auto")
    return estimators


def _add_flag(group: Any, flag: str, option: str, default: Any, description: str) -> None:
    names = ["-k"] * (option == "n_neighbors") + [flag]
    text = f"{description} (default: {default})".replace("%", "%%")
    common = {"dest": _PREFIX + option, "default": argparse.SUPPRESS, "help": text}
    if isinstance(default, bool):
        group.add_argument(*names, action=argparse.BooleanOptionalAction, **common)
    else:  # an option that takes words, such as "pca", takes no estimator
        read = literal if isinstance(default, str) else _estimator_or_literal
        group.add_argument(*names, type=read, metavar="VALUE", **common)


def _descriptions(kind: type) -> dict[str, str]:
    """Read the Parameters of a numpydoc docstring, and of those that the class inherits."""
    found: dict[str, str] = {}
    for ancestor in reversed(kind.__mro__):
        docstring = inspect.cleandoc(ancestor.__doc__ or "")
        section = re.search(r"^Parameters\n-+\n((?:(?!\S.*\n-+$).*\n?)*)", docstring, re.M)
        entries = (
            re.findall(r"^(\w[\w, ]*) : (.*)((?:\n+ .*)*)", section[1], re.M) if section else []
        )
        for names, allowed, body in entries:
            choices = f"One of {allowed}." if allowed.startswith("{") else ""
            text = re.sub(r"[`{}]", "", " ".join(f"{choices} {body}".split()))
            found |= dict.fromkeys(names.split(", "), text)
    return found

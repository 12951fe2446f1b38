"""A learner's flags, from its signature and docstring, so that it needs no code here."""

import argparse
import ast
import inspect
import re
from typing import Any

from distml.app.workflow.training import Preparation, learner_steps
from distml.catalog import ESTIMATORS, resolve

# --seed stands for the first, and the others make sense only in a script.
_NO_FLAG = ("random_state", "callback", "warm_start", "refit")
_SHARED_FLAGS = ("standardize", "pca", "normalize")
_OTHER_NAMES = {"n_neighbors": ["-k"], "scoring": ["--score"], "n_folds": ["--folds"]}
_WORDS = {"none": None, "true": True, "false": False}
_PREFIX = "learner."


def add_learner_flags(parser: argparse.ArgumentParser, group: Any, name: str) -> None:
    """Add a flag for each option of the estimators that `train` fits under this name."""
    taken = {*_NO_FLAG, *_SHARED_FLAGS * (name == "AutoClassifier")}
    for estimator in learner_steps(name, {}):
        descriptions = _descriptions(type(estimator))
        for option in inspect.signature(type(estimator)).parameters:  # the main options first
            default = getattr(estimator, option)
            if option not in taken:
                taken.add(option)
                flag = f"--{option.replace('_', '-')}"
                if flag in parser._option_string_actions:  # it means something else here
                    flag = f"--learner{flag[1:]}"
                _add_flag(group, flag, option, default, descriptions.get(option, ""))


def takes_weights(name: str) -> bool:
    return "sample_weight" in inspect.signature(resolve(name).fit).parameters


def build_learner(arguments: argparse.Namespace) -> list[Any]:
    """Return the estimators that the flags describe, in the order that they are fitted."""
    given = {
        name.removeprefix(_PREFIX): value
        for name, value in vars(arguments).items()
        if name.startswith(_PREFIX)
    }
    given["random_state"] = arguments.seed
    if arguments.learner == "AutoClassifier":
        given |= {name: getattr(arguments, name) for name in _SHARED_FLAGS}
    steps = learner_steps(arguments.learner, given)
    for step in steps:  # now, as the data may take long to read, or wait for a cluster
        if hasattr(step, "_check_options"):
            step._check_options()
    return steps


def preparation_of(arguments: argparse.Namespace) -> Preparation:
    return Preparation(**{name: getattr(arguments, name) for name in _SHARED_FLAGS})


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


def _add_flag(group: Any, flag: str, option: str, default: Any, description: str) -> None:
    names = [*_OTHER_NAMES.get(option, ()), flag]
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

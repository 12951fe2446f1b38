"""`distml evaluate` and `distml report`."""

from argparse import Namespace
from collections.abc import Iterator
from typing import Any

from distml.app.cli.inputs import model_and_data
from distml.app.cli.messages import Result, aligned
from distml.app.cli.paths import data_title, require_page_name
from distml.app.cli.weights import read_weights
from distml.app.model_files import load, load_baseline, load_notes
from distml.app.workflow import evaluation
from distml.app.workflow.steps import column_names

# A terminal cannot hold a wider matrix.
_MATRIX_CLASSES = 26
_LISTED_CONFUSIONS = 15


def evaluate(arguments: Namespace) -> Result:
    _check_weights(arguments)
    if arguments.retrieval:
        from distml.app.cli.retrieval import retrieval

        return retrieval(arguments)
    for name in ("gallery", "gallery_label", "metric", "recall_at"):
        if getattr(arguments, name):
            raise ValueError(f"--{name.replace('_', '-')} needs --retrieval")
    if not arguments.data:
        raise ValueError("give a model and then the labelled rows, or --retrieval for rows alone")
    with model_and_data(arguments, needs_label=True) as (model, data):
        result = evaluation.evaluate(model, data, read_weights(arguments))
        summary = result.summary()
    lines = [*error_lines(summary), "", *_per_class(summary), "", *_confusion(result)]
    return Result(summary, lines)


def report(arguments: Namespace) -> Result:
    from distml.app.report.page import write_report

    _check_weights(arguments)
    require_page_name(arguments.output)
    with model_and_data(arguments, needs_label=True) as (model, data):
        facts = write_report(
            arguments.output,
            model,
            data,
            baseline=_baseline(arguments, model),
            notes=load_notes(arguments.model),
            title=data_title(arguments),
            only_retrieval=arguments.retrieval,
            sample_weight=read_weights(arguments),
        )
    lines = []
    for key, plain, line, against in (
        (
            "error",
            "baseline_error",
            "weighted error" if arguments.weights else "error",
            "the baseline's",
        ),
        ("map_at_r", "cosine_map_at_r", "MAP@R", "plain cosine's"),
    ):
        if key in facts:
            rest = f", against {against} {facts[plain]:.2%}" if plain in facts else ""
            lines.append(f"{line} {facts[key]:.2%}{rest}")
    lines.append(f"wrote {arguments.output}")
    return Result(facts | {"output": arguments.output}, lines)


def _check_weights(arguments: Namespace) -> None:
    if arguments.retrieval and arguments.weights:
        raise ValueError("--weights does not go with --retrieval, where every query counts once")


def _baseline(arguments: Namespace, model: Any) -> Any:
    if arguments.baseline is None:
        return load_baseline(arguments.model)
    baseline = load(arguments.baseline)
    ours, theirs = column_names(model), column_names(baseline)
    if ours is not None and theirs is not None and list(ours) != list(theirs):
        raise ValueError(f"{arguments.baseline} was trained on other columns, or in another order")
    return baseline


def error_lines(summary: dict[str, Any]) -> Iterator[str]:
    low, high = summary["interval"]
    name = "weighted error" if "weight" in summary else "error"
    yield (
        f"{name} {summary['error']:.2%} ({summary['wrong']:,} of {summary['rows']:,} rows; "
        f"95% interval {low:.2%} to {high:.2%})"
    )
    yield f"balanced error {summary['balanced_error']:.2%}, macro-F1 {summary['macro_f1']:.2%}"
    if "error_39" in summary:
        yield f"48-way error {summary['error_48']:.2%}, 39-way error {summary['error_39']:.2%}"
    for key, name in (("phone_error", ""), ("phone_error_39", "39-way ")):
        if key in summary:
            yield f"{name}phone error rate {summary[key]:.2%}"


def _per_class(summary: dict[str, Any]) -> list[str]:
    rows = [
        [name, figures["rows"], figures["wrong"], f"{figures['error']:.2%}"]
        for name, figures in summary["per_class"].items()
    ]
    return aligned([["class", "rows", "wrong", "error"], *rows])


def _confusion(result: evaluation.Evaluation) -> list[str]:
    if len(classes := result.classes) <= _MATRIX_CLASSES:
        counts = result.confusion()
        rows = [[name, *(n or "." for n in row)] for name, row in zip(classes, counts, strict=True)]
        return aligned([["true \\ predicted", *classes], *rows])
    mistakes = result.commonest_mistakes(_LISTED_CONFUSIONS)
    rows = [[f"{truth} as {predicted}", count] for truth, predicted, count in mistakes]
    return aligned([["commonest mistakes (--json has them all)", "rows"], *rows])

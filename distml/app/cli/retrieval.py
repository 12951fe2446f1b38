"""`distml evaluate --retrieval`."""

from argparse import Namespace
from contextlib import ExitStack
from dataclasses import replace

from distml.app.cli.inputs import checked_data, layout_for
from distml.app.cli.messages import Result, aligned
from distml.app.cli.paths import layout_of
from distml.app.cli.runtime import running
from distml.app.model_files import is_model_file, load_with_notes
from distml.app.workflow.retrieval import evaluate_retrieval, titled
from distml.core.names import as_text
from distml.data.importers.formats import check_options
from distml.data.layout import Expected
from distml.data.locations import locate
from distml.learners.retrieval import KS


def retrieval(arguments: Namespace) -> Result:
    with running(arguments), ExitStack() as opened:
        if is_model_file(arguments.model):
            if not arguments.data:
                raise ValueError(f"{arguments.model} is a model; give the labelled rows after it")
            model, notes = load_with_notes(arguments.model)
            paths, layout = arguments.data, layout_for(model, notes, arguments, needs_label=True)
        else:
            model, paths = None, [arguments.model, *(arguments.data or ())]
            layout = layout_of(arguments)
        check_options(locate([*paths, *(arguments.gallery or ())]), layout_of(arguments))
        data, gallery = opened.enter_context(checked_data(paths, layout)), None
        if arguments.gallery:
            names = None if data.feature_names is None else tuple(as_text(data.feature_names))
            expected = layout.expected or Expected(data.X.shape[1], names, data.label_name)
            layout = replace(
                layout, expected=expected, label=arguments.gallery_label or layout.label
            )
            gallery = opened.enter_context(checked_data(arguments.gallery, layout))
        ks = arguments.recall_at or KS
        scores = evaluate_retrieval(model, data, gallery, metric=arguments.metric, ks=ks)
    among = "each other" if gallery is None else f"{len(gallery.X):,} rows"
    table = aligned([[title, f"{share:.2%}"] for title, share in titled(scores).items()])
    heading = f"{scores.n_queries:,} queries among {among}, by the metric {scores.metric}"
    return Result(scores.summary(), [heading, *table])

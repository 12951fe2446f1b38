"""Every command's flags and help. Nothing heavy is imported here."""

import argparse
import textwrap
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any, NoReturn

from distml import __version__
from distml.app.cli import runtime
from distml.app.cli.messages import complain
from distml.catalog import ESTIMATORS
from distml.data.layout import CORPORA, FORMATS

_TRAIN_EXAMPLE = "train {} train.csv --label species -o model.h5"
_WEIGHTS = "the column, dataset or file of the rows' weights"
_METRICS = ("euclidean", "cosine", "inner_product")


class Parser(argparse.ArgumentParser):
    """Fails in one line, and can put off adding flags until its command is chosen."""

    def __init__(self, *, fill: Callable[["Parser"], None] | None = None, **options: Any) -> None:
        formatter = argparse.RawDescriptionHelpFormatter
        super().__init__(allow_abbrev=False, formatter_class=formatter, **options)
        self._fill = fill

    def parse_known_args(self, *args: Any, **options: Any) -> Any:
        if self._fill is not None:
            self._fill(self)
            self._fill = None
        arguments, unknown = super().parse_known_args(*args, **options)
        if unknown:  # argparse would leave these to the top parser, whose help lists no flags
            self.error(f"unrecognized arguments: {' '.join(unknown)}")
        return arguments, unknown

    def error(self, message: str) -> NoReturn:
        complain(f"{message} (see {self.prog} --help)")
        raise SystemExit(runtime.BAD_INPUT)


def build_parser() -> Parser:
    parser = Parser(prog="distml", description="Learn a distance metric and classify with it.")
    parser.add_argument("--version", action="version", version=f"distml {__version__}")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for name, (summary, example, fill) in _COMMANDS.items():
        commands.add_parser(name, **_help(summary, example), fill=fill)
    parser.epilog = "examples:\n" + "".join(f"  distml {c[1]}\n" for c in _COMMANDS.values())
    return parser


def _help(summary: str, example: str) -> dict[str, Any]:
    description = textwrap.fill(f"{summary[0].upper()}{summary[1:]}.", 78)
    return {"help": summary, "description": description, "epilog": f"example:\n  distml {example}"}


def _train(parser: Parser) -> None:
    learners = parser.add_subparsers(title="learners", metavar="LEARNER", required=True)
    for name, (_, command, summary, *_) in ESTIMATORS.items():
        if command and summary:
            help_texts = _help(summary, _TRAIN_EXAMPLE.format(command))
            learners.add_parser(command, **help_texts, fill=partial(_train_learner, name))


def _train_learner(name: str, parser: Parser) -> None:
    from distml.app.cli.learners import add_learner_flags

    add = parser.add_argument
    add("data", nargs="+", metavar="DATA", help="labelled rows, in one file or several")
    add("-o", "--output", required=True, metavar="MODEL", help="the model file to write")
    _add_fitting_flags(parser, name)
    text = "keep this share of the rows, such as 0.2, out of training, and score the model on them"
    add("--holdout", type=_share, metavar="SHARE", help=text)
    add("--no-baseline", action="store_true", help="do not also fit the report's baseline")
    group = parser.add_argument_group("the learner")
    _finish(parser, "train:train", learner=name)
    add_learner_flags(parser, group, name)
    with suppress(argparse.ArgumentError):  # unless the flag has a meaning by now
        add("--weights", type=_no_weights, help=argparse.SUPPRESS)


def _no_weights(_: str) -> NoReturn:
    from distml.app.cli.learners import takes_weights

    commands = [e.command for name, e in ESTIMATORS.items() if e.command and takes_weights(name)]
    raise argparse.ArgumentTypeError(f"this learner takes none, but {', '.join(commands)} do")


def _compare(parser: Parser) -> None:
    from distml.app.cli.learners import add_learner_flags

    add, name = parser.add_argument, "AutoClassifier"
    add("data", nargs="+", metavar="DATA", help="labelled rows, in one file or several")
    add("-o", "--output", metavar="PAGE", help="also write the table as a web page")
    _add_fitting_flags(parser, name)
    group = parser.add_argument_group("the comparison")
    _finish(parser, "compare:compare", learner=name)
    add_learner_flags(parser, group, name)


def _add_fitting_flags(parser: Parser, name: str) -> None:
    from distml.app.cli.learners import literal, takes_weights

    add = parser.add_argument
    add("--standardize", action="store_true", help="give each column mean 0 and variance 1")
    add(
        "--pca",
        type=literal,
        metavar="N",
        help="keep N principal components, or a share of the variance such as 0.95, "
        "which is the default above 500 columns; 0 keeps the columns as they are",
    )
    parser.set_defaults(normalize=False)
    if name != "OASIS":  # which does so itself, under the same flag
        add("--normalize", action="store_true", help="scale each row to length 1, after any PCA")
    if takes_weights(name):
        text = "the column, dataset or file of the rows' weights, where 2 is a row given twice"
        add("--weights", metavar="NAME", help=text)
    add("--seed", type=int, default=0, metavar="S", help="the random seed (default: 0)")


def _share(text: str) -> float:
    with suppress(ValueError):
        if 0 < (share := float(text)) < 1:
            return share
    raise argparse.ArgumentTypeError(f"{text!r} is not a share between 0 and 1, such as 0.2")


def _evaluate(parser: Parser) -> None:
    add = parser.add_argument
    add("model", metavar="MODEL", help="a model file; with --retrieval it may be left out")
    add("data", nargs="+", metavar="DATA", help="labelled test rows").required = False
    add("--weights", metavar="NAME", help=_WEIGHTS)
    add = parser.add_argument_group("retrieval").add_argument
    add("--retrieval", action="store_true", help="score how well rows of a class find each other")
    add(
        "--gallery", action="append", metavar="DATA", help="search among these rows instead of DATA"
    )
    add("--gallery-label", metavar="NAME", help="the gallery's labels (default: as --label)")
    add("--metric", choices=_METRICS, help="the distance (default: the model's, or else cosine)")
    add("--recall-at", type=_counts, metavar="K,K", help="the k of Recall@k (default: 1,5,10,100)")
    _finish(parser, "evaluate:evaluate")


def _counts(text: str) -> list[int]:
    if not all(part.strip().isdecimal() and int(part) for part in text.split(",")):
        raise argparse.ArgumentTypeError(f"{text!r} is not like 1,5,10")
    return list(map(int, text.split(",")))


def _report(parser: Parser) -> None:
    _model_and_data(parser, "labelled test rows")
    parser.add_argument("-o", "--output", required=True, metavar="PAGE", help="the page to write")
    parser.add_argument(
        "--baseline", metavar="MODEL", help="compare with this model instead of the usual baseline"
    )
    parser.add_argument(
        "--retrieval",
        action="store_true",
        help="show only retrieval scores, as for classes not seen in training",
    )
    parser.add_argument("--weights", metavar="NAME", help=_WEIGHTS)
    _finish(parser, "evaluate:report")


def _predict(parser: Parser) -> None:
    _model_and_data(parser, "the rows to label")
    _table_output(parser)
    parser.add_argument("--probabilities", action="store_true", help="add each class's probability")
    _finish(parser, "apply:predict")


def _transform(parser: Parser) -> None:
    _model_and_data(parser, "the rows to map")
    _table_output(parser)
    text = "write the rows as one Parquet column of float32 lists, with this name"
    parser.add_argument("--list-column", metavar="NAME", help=text)
    _finish(parser, "apply:transform")


def _neighbors(parser: Parser) -> None:
    _model_and_data(parser, "the queries", "a model file, or a data file to search as it is")
    _table_output(parser)
    add = parser.add_argument
    add("-k", "--n-neighbors", type=int, metavar="K", help="how many (default: the model's)")
    add = parser.add_argument_group("searching a data file").add_argument
    add("--query-features", metavar="NAME", help="the queries' own --features, if that differs")
    add("--metric", choices=_METRICS, help="the distance to search by (default: euclidean)")
    add("--normalize", action="store_true", help="first scale each row to length 1")
    _finish(parser, "apply:neighbors")


def _import(parser: Parser) -> None:
    add = parser.add_argument
    add("data", nargs="+", metavar="DATA", help="one file or folder, or several")
    add(
        "-o",
        "--output",
        required=True,
        metavar="OUT",
        help="the HDF5 file to write; for speech, a folder",
    )
    add("--no-label", action="store_true", help="the rows have no labels")
    add = parser.add_argument_group("--format timit and speech").add_argument
    add(
        "--hop",
        dest="hop_ms",
        type=float,
        metavar="MS",
        help="milliseconds between frames (default: 10)",
    )
    add("--window", type=int, metavar="N", help="stack N neighbouring frames into each row")
    add = parser.add_argument_group("--format speech").add_argument
    add("--test-every", type=int, metavar="N", help="test on every Nth utterance (default: 10)")
    add("--speaker", choices=("folder", "file"), help="what tells speakers apart (default: folder)")
    add(
        "--channel", type=int, metavar="N", help="the channel to read, from 0, if there are several"
    )
    _finish(parser, "importing:import_files", formats=(*FORMATS, *CORPORA))


def _info(parser: Parser) -> None:
    parser.add_argument("file", metavar="FILE", help="a data or model file")
    _finish(parser, "info:info")


def _model_and_data(parser: Parser, data_help: str, model_help: str = "a model file") -> None:
    parser.add_argument("model", metavar="MODEL", help=model_help)
    parser.add_argument("data", nargs="+", metavar="DATA", help=data_help)


def _table_output(parser: Parser) -> None:
    text = "a .h5, .csv, .tsv or .parquet file (default: CSV on standard output)"
    parser.add_argument("-o", "--output", metavar="FILE", help=text)


def _finish(
    parser: Parser, handler: str, formats: tuple[str, ...] = (*FORMATS,), **defaults: str
) -> None:
    """Add what every command takes, and name the function that runs this one."""
    parser.add_argument("--json", action="store_true", help="print the result as JSON")
    parser.add_argument("-q", "--quiet", action="store_true", help="no progress and no notices")
    _add_layout_flags(parser, formats)
    runtime.add_flags(parser)
    parser.set_defaults(handler=handler, **defaults)
    operands = [str(action.metavar) for action in parser._actions if not action.option_strings]
    output = [f"-o {a.metavar}" for a in parser._actions if a.dest == "output" and a.required]
    parser.usage = " ".join(["%(prog)s", *operands, *output, "[options]"])


def _add_layout_flags(parser: Parser, formats: tuple[str, ...]) -> None:
    add = parser.add_argument_group("reading data (a column is a name, or a number from 1)")
    flag = add.add_argument
    text = f"one of {', '.join(formats)} (default: detected from the file)"
    flag("--format", choices=formats, metavar="NAME", help=text)
    flag(
        "--features",
        metavar="NAME",
        help="the columns to use, as in a,b,c; the dataset or group of arrays; a folder of images",
    )
    flag("--label", metavar="NAME", help="the column, dataset or file of labels")
    text = "the column or dataset of groups, such as patients, whose rows are held out together"
    flag("--groups", metavar="NAME", help=text)
    flag("--id", metavar="NAME", help="a column that names the rows, copied to the output")
    flag("--sequences", metavar="NAME", help="a column that changes where a new sequence starts")
    flag("--drop", action="append", metavar="COLUMNS", help="leave out these, as in a,b,c")
    flag("--categories", action="append", metavar="COLUMNS", help="take these as categories")
    flag(
        "--missing",
        action="append",
        metavar="WORDS",
        help="more words that mean missing, as in n.d.,-99",
    )
    flag("--date-format", metavar="FORMAT", help="how dates are written, such as %%d/%%m/%%Y")
    flag("--delimiter", metavar="CHAR", help="what separates cells: a character, tab or space")
    flag("--decimal", choices=".,", metavar="CHAR", help="the decimal mark: . or ,")
    flag("--skip-rows", type=int, metavar="N", help="lines above the header or the first row")
    flag("--header", action=argparse.BooleanOptionalAction, help="the first row names the columns")
    flag("--encoding", metavar="NAME", help="the text encoding, such as cp1252 (default: utf-8)")
    flag("--resize", metavar="WxH", help="scale images to this size")
    flag("--gray", action="store_const", const=True, help="read images without colour")


_COMMANDS: dict[str, tuple[str, str, Callable[[Parser], None]]] = {
    "compare": (
        "find the best learner for labelled rows, by cross-validation",
        "compare train.csv --label species --time-limit 10m",
        _compare,
    ),
    "train": ("fit a model to labelled rows", _TRAIN_EXAMPLE.format("lmnn"), _train),
    "evaluate": ("measure a model's error", "evaluate model.h5 test.csv --json", _evaluate),
    "report": (
        "write a page that shows whether the model helped",
        "report model.h5 test.csv -o report.html",
        _report,
    ),
    "predict": ("label new rows", "predict model.h5 new.csv -o labels.csv", _predict),
    "transform": (
        "write rows in the coordinates of the learned metric",
        "transform model.h5 test.csv -o mapped.h5",
        _transform,
    ),
    "neighbors": (
        "find the training rows nearest to each query",
        "neighbors model.h5 new.csv -k 5 -o nearest.csv",
        _neighbors,
    ),
    "import": ("convert data to chunked HDF5", "import faces.zip -o faces.h5", _import),
    "info": ("describe a data or model file", "info model.h5", _info),
}

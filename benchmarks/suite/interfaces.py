"""Jobs that end in a file, done on arrays, from HDF5, on workers and by the command line."""

import tarfile
from contextlib import ExitStack, nullcontext
from functools import cache, partial

import dask
import h5py
from public_data import data_folder
from timing import workers

import distml
from distml.app.cli.main import main
from distml.app.workflow.steps import joined
from distml.app.workflow.training import learner_steps
from distml.catalog import ESTIMATORS, resolve

from . import checks
from .baselines import import_by_pandas
from .inputs import arrays, csv_file, hdf5_file
from .jobs import Step, call, fitted, ours

_UNTIL_EXIT = ExitStack()


def command(*arguments):
    """Run a command in this process, which leaves start-up aside."""
    if code := main([*map(str, arguments), "--quiet"]):
        raise RuntimeError(f"distml {arguments[0]} exited with {code}")


@cache
def _two_workers():
    client = _UNTIL_EXIT.enter_context(workers(2))
    dask.config.set(scheduler=None)
    for name in ESTIMATORS:  # the few rows of a warm-up never reach them
        client.run(resolve, name)
    return client


def _files(path, max_queries=None, compression=None):
    """Return the training rows and the test rows, each as (X, y, their HDF5 file)."""
    X, y, X_test, y_test = arrays(path)
    parts = {"train": (X, y), f"test{max_queries}": (X_test[:max_queries], y_test[:max_queries])}
    return [
        (*part, hdf5_file(path.with_suffix(f".{name}.{compression}.h5"), *part, compression))
        for name, part in parts.items()
    ]


def _write(path, **datasets):
    with h5py.File(path, "w") as file:
        file.update(dict(zip(datasets, dask.compute(*datasets.values()), strict=True)))


def _as_trained_by_command(name):
    """`distml train` follows a learner that only transforms with a vote, and sizes every vote."""
    return joined(learner_steps(name, {})) if ESTIMATORS[name].command else ours(name)


def train_and_apply(name, max_queries, way, path):
    """Fit and save a model; then load it, apply it to the test rows and write its answers."""
    train, test = _files(path, max_queries, "gzip" if way == "gzip" else None)
    model_file, output = path.with_name(f"{way}.model.h5"), path.with_name(f"{way}.output.h5")
    if way == "command":
        learn = "train", ESTIMATORS[name].command, train[2], "-o", model_file, "--no-baseline"
        predict = "predict", model_file, test[2], "-o", output
        return {
            "train": Step(partial(command, *learn), output=model_file),
            "apply": Step(partial(command, *predict), output=output),
        }
    place = partial(dask.config.set, scheduler=_two_workers()) if way == "workers" else nullcontext

    def read(X, y, file):
        return distml.Dataset(X, y) if way == "arrays" else distml.read_hdf5(file)

    def fit():
        with place():
            data = read(*train)
            distml.save(call(_as_trained_by_command(name).fit, data.X, data.y)(), model_file)

    def apply():
        with place():
            _answer(distml.load(model_file), read(*test).X, output)

    return {"train": Step(fit, output=model_file), "apply": Step(apply, output=output)}


def _answer(model, X, output):
    if hasattr(model, "predict"):
        _write(output, predicted=call(model.predict, X)())
    elif hasattr(model, "kneighbors"):
        _neighbors(model, X, output)
    else:
        distml.write_hdf5(output, distml.Dataset(model.transform(X)))


def _neighbors(model, X, output):
    distances, neighbors = model.kneighbors(X)
    _write(output, distances=distances, neighbors=neighbors)


def with_model(verb, way, path):
    """A command that reads an LMNN classifier, or the same job on arrays."""
    X, y, data_file = _files(path)[1]
    model_file, data = path.with_name("lmnn.model.h5"), distml.Dataset(X, y)
    output = path.with_name("report.html" if verb == "report" else "output.h5")
    distml.save(fitted("LMNNClassifier", path), model_file)
    if way == "command":
        operands = {"info": [], "evaluate": [data_file]}.get(verb, [data_file, "-o", output])
        return {"run": Step(partial(command, verb, model_file, *operands), output=output)}
    job = {
        "evaluate": lambda model: distml.evaluate(model, data).summary(),
        "report": lambda model: distml.write_report(output, model, data),
        "predict": lambda model: _answer(model, X, output),
        "transform": lambda model: _write(output, X=model.transform(X), y=y),
        "neighbors": lambda model: _neighbors(model, X, output),
    }[verb]
    return {"run": Step(lambda: job(distml.load(model_file)), output=output)}


def without_model(verb, path):
    """A command that takes only the training rows."""
    return {"run": Step(partial(command, verb, _files(path)[0][2]))}


def import_table(suffix, engine, path):
    """Convert a CSV to HDF5, with distml or with one of pandas' engines."""
    table, output = csv_file(path.with_suffix(suffix), *arrays(path)[:2]), path.with_name("out.h5")

    ours = partial(command, "import", table, "-o", output)
    run = partial(import_by_pandas, table, output, engine) if engine else ours
    return {"run": Step(run, lambda _: checks.rows_written(output), output)}


def read_gzip(reader, path):
    """Bring all the rows of a compressed file into memory."""
    file = _files(path, compression="gzip")[0][2]

    def by_h5py():
        with h5py.File(file) as opened:
            return opened["X"][:]

    run = by_h5py if reader == "h5py" else lambda: distml.read_hdf5(file).X.compute()
    return {"run": Step(run, checks.row_count)}


def import_timit(path):
    folder = path.with_name("timit")
    if not folder.exists():
        with tarfile.open(data_folder() / "timit-sample" / "timit-sample.tar.xz") as archive:
            archive.extractall(folder, filter="data")
    arguments = "import", folder, "--format", "timit", "-o", path.with_name("timit-frames")
    return {"run": Step(partial(command, *arguments))}

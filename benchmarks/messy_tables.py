"""`distml train` on tables as they are, against scikit-learn's imputer and one-hot encoder.

python benchmarks/messy_tables.py FILE:LABEL... [--learner gasvm] [--folds 5]

Each CSV is cut into folds by its lines, so distml reads it as its author saved it. Rows without a
label are left out. The peer gets the same learner, and is spared the columns that name the rows.
"""

import argparse
import tempfile
from contextlib import redirect_stdout
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.model_selection import StratifiedKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import distml
from distml.app.cli.learners import build_learner
from distml.app.cli.main import main as command
from distml.app.cli.parser import build_parser


def peer(line):
    numbers = make_pipeline(SimpleImputer(strategy="median"), StandardScaler())
    words = OneHotEncoder(handle_unknown="ignore", sparse_output=False)
    columns = make_column_transformer(
        (numbers, make_column_selector(dtype_include="number")),
        (words, make_column_selector(dtype_exclude="number")),
    )
    return make_pipeline(columns, *build_learner(build_parser().parse_args(line)))


def errors(path, label, learner, n_folds, folder):
    """Return the share of rows that each of the two gets wrong."""
    header, *lines = path.read_text().splitlines(keepends=True)
    table = pd.read_csv(path, na_values="?").dropna(subset=label)
    lines, y = np.array(lines)[table.index], table.pop(label).to_numpy(str)
    table = table.drop(columns=["Unnamed: 0", "rownames", "id"], errors="ignore")
    data, model, wrong = folder / "train.csv", folder / "model.h5", np.zeros(2)
    line = f"train {learner} {data} --label {label} -o {model} -q --no-baseline".split()
    for train, test in StratifiedKFold(n_folds, shuffle=True, random_state=0).split(table, y):
        data.write_text("".join([header, *lines[train]]))
        with redirect_stdout(None):
            assert command(line) == 0
        models = distml.load(model), peer(line).fit(table.iloc[train], y[train])
        wrong += [np.sum(m.predict(table.iloc[test]).astype(str) != y[test]) for m in models]
    return table.shape, wrong / len(y)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="+", metavar="FILE:LABEL")
    parser.add_argument("--learner", default="gasvm")
    parser.add_argument("--folds", type=int, default=5)
    arguments = parser.parse_args()
    for table in arguments.tables:
        path, label = table.rsplit(":", 1)
        with tempfile.TemporaryDirectory() as folder:
            options = arguments.learner, arguments.folds, Path(folder)
            shape, (ours, theirs) = errors(Path(path), label, *options)
        print(f"{Path(path).name:20} {shape!s:12} distml {ours:.1%}, peer {theirs:.1%}")


if __name__ == "__main__":
    main()

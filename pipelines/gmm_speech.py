"""What the speech pipelines share: each model fitted, tested and printed as a row of a table."""

import argparse
import time

import numpy as np

import distml
from distml import phone_error_rate
from distml.app.speech.phones import fold_to_39, is_timit


def parser(description):
    """The options of both pipelines."""
    options = argparse.ArgumentParser(description=description)
    options.add_argument("folder", help="the corpus")
    options.add_argument("out", help="a folder for the imported frames")
    options.add_argument("--n-components", type=int, default=1, help="Gaussians for each phone")
    options.add_argument("--no-hmm", action="store_true", help="only classify single frames")
    return options


def compare(train, test, options):
    """Print the errors of the maximum-likelihood and the large-margin models."""
    shared = {"n_components": options.n_components}
    models = {
        "Maximum-likelihood GMM": distml.GMMClassifier(**shared),
        "Large-margin GMM": distml.LargeMarginGMM(**shared),
    }
    if not options.no_hmm:
        models["Maximum-likelihood HMM"] = distml.LargeMarginHMM(max_iter=0, **shared)
        models["Large-margin HMM"] = distml.LargeMarginHMM(**shared)
    views = (
        {"48-way ": np.asarray, "39-way ": fold_to_39} if is_timit(train.y) else {"": np.asarray}
    )
    columns = [f"{name}{unit} error" for unit in ("frame", "phone") for name in views]
    print(f"{len(train.y):,} training frames, {len(test.y):,} test frames\n")
    print(f"| Model | {' | '.join(columns)} | fit, s |\n{'|---' * (len(columns) + 2)}|")
    for name, model in models.items():
        seconds, predicted = fit_and_predict(model, train, test)
        pairs = [(view(test.y), view(predicted)) for view in views.values()]
        cells = [f"{np.mean(truth != guess):.2%}" for truth, guess in pairs]
        is_hmm = isinstance(model, distml.LargeMarginHMM)
        cells += [
            f"{phone_error_rate(*pair, test.lengths):.2%}" if is_hmm else "" for pair in pairs
        ]
        print(f"| {name} | {' | '.join(cells)} | {seconds:.1f} |", flush=True)


def fit_and_predict(model, train, test):
    """Return the seconds that the fit took, and the labels predicted for the test frames."""
    for_fit, for_predict = {}, {}
    if not isinstance(model, distml.GMMClassifier):
        for_fit["groups"] = train.groups
    if isinstance(model, distml.LargeMarginHMM):
        for_fit["lengths"], for_predict["lengths"] = train.lengths, test.lengths
    started = time.perf_counter()
    model.fit(train.X, train.y, **for_fit)
    return time.perf_counter() - started, np.asarray(model.predict(test.X, **for_predict))

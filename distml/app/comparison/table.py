"""A comparison's table, as plain values and in words, for the terminal and the pages."""

from typing import Any

from sklearn.pipeline import Pipeline

from distml.app.comparison.scores import SCORES, score_name

Record = dict[str, Any]


def comparison_of(model: Any, notes: dict[str, Any] | None = None) -> dict[str, Any]:
    """Return what an `AutoClassifier` found, if the model ends in one. `notes` may have times."""
    while isinstance(model, Pipeline):
        model = model[-1]
    if not (hasattr(model, "results_") and hasattr(model, "winner_")):
        return {}
    seconds = getattr(model, "seconds_", None) or (notes or {}).get("learner_seconds", {})
    return {
        "winner": model.winner_,
        "scoring": score_name(model.scoring),
        "learners": [record | seconds.get(record["learner"], {}) for record in model.results_],
    }


def headings(comparison: dict[str, Any]) -> list[str]:
    title = SCORES[comparison["scoring"]].title
    return ["learner", title, "95% interval", "rows", "fit", "predict 1,000", "size", "result"]


def cells(record: Record) -> list[str]:
    if record["score"] is None:
        return [record["learner"], *[""] * 6, record["status"]]
    per_row = record.get("predict_seconds_per_row")
    return [
        record["learner"],
        f"{record['score']:.2%}",
        "{:.2%} to {:.2%}".format(*record["interval"]),
        f"{record['folds']} x {record['training_rows']:,}",
        _duration(record.get("fit_seconds")),
        _duration(per_row and 1000 * per_row),
        _size(record["model_bytes"]),
        record["status"],
    ]


def remarks(comparison: dict[str, Any]) -> list[str]:
    """Explain what the table alone would leave a puzzle."""
    winner, *others = records = comparison["learners"]
    sign = -1 if SCORES[comparison["scoring"]].is_gain else 1
    scored = [record for record in others if record["score"] is not None]
    ahead = [record for record in scored if sign * record["score"] < sign * winner["score"]]
    lines = [f"{r['learner']} failed: {r['failure']}" for r in records if r["status"] == "failed"]
    if lucky := [record["learner"] for record in ahead if record["status"] == "finalist"]:
        lines.append(
            f"{lucky[0]} leads by no more than chance, so {winner['learner']} wins as the favourite"
        )
    if early := [record["learner"] for record in ahead if record["status"] == "dropped"]:
        lines.append(
            f"{early[0]} was scored on fewer folds or rows than the winner, and did no better there"
        )
    if any(record["status"] == "out of time" for record in records):
        lines.append("the time limit ended the comparison early, and more time may change it")
    return lines


def _duration(seconds: float | None) -> str:
    if seconds is None:
        return ""
    if seconds < 0.1:
        return f"{1000 * seconds:.{int(seconds < 0.01)}f} ms"
    return f"{seconds:,.{(seconds < 1) + (seconds < 100)}f} s"


def _size(n_bytes: int | None) -> str:
    if n_bytes is None:
        return ""
    power = 1 + (n_bytes >= 10**6) + (n_bytes >= 10**9)
    amount = n_bytes / 1000**power
    return f"{amount:,.{int(amount < 10)}f} {' kMG'[power]}B"

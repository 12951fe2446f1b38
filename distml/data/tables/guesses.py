"""Which columns only number the rows, and which has the labels, where no option says."""

import logging
import re

import numpy as np
import pyarrow as pa

from distml.core.names import is_label_name, listed, plain
from distml.data.tables.cells import is_text
from distml.data.tables.kinds import could_be_classes, is_counter
from distml.data.tables.sample import Sample

logger = logging.getLogger(__name__)

# What pandas, Dask and R's packages call an index that had no name.
_INDEX = re.compile(r"unnamed:0(\.\d+)?|indexlevel\d+|nulldaskindex|row\.?names?|\.\.\.1|level0")
_ID = re.compile(r"(?i:(.*[\W_])?id|index|idx|no\.?|nr\.?|row|obs|#)|.*[a-z](Id|ID)")
# These are keys even where some repeat, as a patient's does with each visit.
_KEY = re.compile(
    r"(?i:.*[\W_]id|(.*[\W_])?(account|case|code|customer|patient|record|sample|serial|subject)"
    r"[\W_]?(id|no\.?|nr\.?|number))|.*[a-z](Id|ID)"
)
# These may be measurements too. R calls a nameless column X or V1, and Spark _c0.
_NUMBERING = re.compile(r"(?i:.*(id|index|no\.?|nr\.?|num|number))|X(\.?1)?|V1|_c0")
_MANY_CLASSES = 20
# A key with fewer values than this count, or this share of the rows, may be a category.
_MANY_KEYS, _KEY_SHARE = 30, 0.1


def is_saved_index(sample: Sample, index: int) -> bool:
    """Tell a column that the file itself, by its metadata or its header, marks as row names."""
    name = sample.names.name(index)
    if name in sample.index_names:
        return not is_label_name(name)
    is_first = all(sample.kind(before) == "empty" for before in range(index if not name else 0))
    return bool(_INDEX.fullmatch(plain(name)) or (sample.names.names and not name and is_first))


def names_rows(sample: Sample, index: int) -> bool:
    """Tell a counter or an id. In a file that is sorted by class, it would give the labels away."""
    name, kind = sample.names.name(index), sample.kind(index)
    if kind not in ("whole", "text") or is_label_name(name):
        return False
    if plain(name) in ("id", "ids"):
        return True
    is_named = _ID.fullmatch(name) is not None
    if is_named and 2 < len(sample) == len(sample.counts(index)):
        return True
    is_key = kind == "whole" and _KEY.fullmatch(name)
    if is_key and len(sample.counts(index)) > max(_MANY_KEYS, _KEY_SHARE * len(sample)):
        return True
    is_named = _NUMBERING.fullmatch(name) is not None
    # Whole numbers that were stored as floats under a name are measurements.
    is_measured = name and pa.types.is_floating(sample.values(index).type)
    if (is_measured and not is_named) or (values := sample.numbers(index)) is None:
        return False
    is_run = values[-1] - values[0] == len(values) - 1
    counts_up = is_run and values[0] in (0, 1)
    if not (index == 0 or is_named or is_run):
        return False
    is_rising = index == 0 and (is_named or not name) and (np.diff(values) > 0).all()
    return is_counter(values) or bool(is_rising and len(values) >= (6 if counts_up else 12))


def plain_label(sample: Sample, free: list[int]) -> int | None:
    """Take a column with a usual name, other than a coordinate's "y", or else one of text."""
    name = sample.names.name
    named = [index for index in free if is_label_name(name(index)) and plain(name(index)) != "y"]
    likely = named or [index for index in free if sample.kind(index) == "text"]
    if len(likely) != 1:
        return None
    logger.info("leaving out %s, as the labels", sample.names.title(likely[0]))
    return likely[0]


def guess_label(sample: Sample, free: list[int]) -> int:
    """Take the column with a usual name, or else the only one of text, or else the last."""
    if not free:
        raise ValueError("there is no column of labels")
    names = sample.names
    texts = [index for index in free if sample.kind(index) == "text"]
    flags = [index for index in free if sample.kind(index) == "boolean"]
    if not texts and len(flags) == 1 and is_text(sample.values(flags[0]).type):
        texts = flags

    def is_named(index: int) -> bool:
        if plain(names.name(index)) == "y":  # which may be a coordinate
            is_last = index == free[-1] and len(sample.counts(index)) <= 2
            return sample.kind(index) != "fraction" and (is_last or index in texts or not texts)
        return is_label_name(names.name(index))

    named = list(filter(is_named, free))
    if len(named) == 1:
        logger.info("the labels are %s", names.title(named[0]))
        return named[0]
    guess = texts[0] if texts else free[-1]
    if named or len(texts) > 1 or sample.kind(guess) not in ("text", "whole", "boolean"):
        reason = ""
    elif not (reason := _absurdity(sample, guess, free)):
        logger.warning("taking %s as the labels; --label chooses another", names.title(guess))
        return guess
    likely = named or [i for i in dict.fromkeys([free[-1], *free]) if _is_plausible(sample, i)]
    keys = [names.key(index) for index in likely if not reason or index != guess]
    choices = f", such as {listed(keys, 5)}" if keys else ""
    raise ValueError(
        f"cannot tell which column has the labels{reason}; give it with --label{choices}"
    )


def _absurdity(sample: Sample, guess: int, free: list[int]) -> str:
    """Say why a column is hardly the labels, if it is so."""
    counts = sample.counts(guess)
    is_absurd = not could_be_classes(counts)
    # Labels often come first, and the last column may then be an age or a blank pixel.
    if guess != free[0] and sample.kind(guess) == "whole" and _is_plausible(sample, free[0]):
        is_blank = counts.max() > 0.99 * len(sample) > _MANY_CLASSES and not sample.names.names
        is_absurd |= is_blank or len(counts) > max(_MANY_CLASSES, len(sample.counts(free[0])))
    if not is_absurd:
        return ""
    classes = f"{len(counts):,} class{'es' * (len(counts) > 1)} in {len(sample):,} rows"
    return f", as {sample.names.title(guess)} would give {classes}"


def _is_plausible(sample: Sample, index: int) -> bool:
    if sample.kind(index) not in ("text", "whole", "boolean"):
        return False
    return len(counts := sample.counts(index)) > 1 and could_be_classes(counts)

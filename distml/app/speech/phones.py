"""TIMIT's phone sets: 61 as transcribed, 48 for training and 39 for scoring."""

import numpy as np
from numpy.typing import ArrayLike

from distml.core.names import as_text

PHONES_61 = frozenset(
    """
    aa ae ah ao aw ax ax-h axr ay b bcl ch d dcl dh dx eh el em en eng epi er ey f g gcl h# hh hv
    ih ix iy jh k kcl l m n ng nx ow oy p pau pcl q r s sh t tcl th uh uw ux v w y z zh
    """.split()  # noqa: SIM905
)

_MERGED_FOR_TRAINING = {
    "ax-h": "ax",
    "axr": "er",
    "em": "m",
    "eng": "ng",
    "hv": "hh",
    "nx": "n",
    "ux": "uw",
    **dict.fromkeys(("bcl", "dcl", "gcl"), "vcl"),
    **dict.fromkeys(("kcl", "pcl", "tcl"), "cl"),
    **dict.fromkeys(("h#", "pau"), "sil"),
}
_MERGED_FOR_SCORING = {
    "ao": "aa",
    "ax": "ah",
    "el": "l",
    "en": "n",
    "ix": "ih",
    "zh": "sh",
    **dict.fromkeys(("cl", "vcl", "epi"), "sil"),
}

# The glottal stop has no class: its frames are left out.
TO_48: dict[str, str | None] = {
    phone: None if phone == "q" else _MERGED_FOR_TRAINING.get(phone, phone)
    for phone in sorted(PHONES_61)
}
PHONES_48 = frozenset(filter(None, TO_48.values()))
TO_39 = {phone: _MERGED_FOR_SCORING.get(phone, phone) for phone in sorted(PHONES_48)}
PHONES_39 = frozenset(TO_39.values())


def is_timit(labels: ArrayLike) -> bool:
    """Tell whether labels are from TIMIT's 48 phones, and not yet folded to 39.

    A small sample may lack some phones. But letters such as "b" and "d" are phones too, and
    other English sets share most names, so a phone that is peculiar to TIMIT must occur.
    """
    names = set(as_text(np.unique(labels)))
    return names <= PHONES_48 and not names.isdisjoint({"cl", "vcl", "epi", "ix"})


def fold_to_39(labels: ArrayLike) -> np.ndarray:
    """Map each of the 48 training phones to the one of 39 that it is scored as."""
    distinct, codes = np.unique(labels, return_inverse=True)
    names = as_text(distinct)
    if unknown := sorted(set(names) - PHONES_48):
        raise ValueError(f"{unknown[0]!r} is not one of TIMIT's 48 training phones")
    return np.array([TO_39[name] for name in names], dtype=str)[codes]

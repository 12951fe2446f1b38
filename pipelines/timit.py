"""From a TIMIT folder to the frame and phone errors of maximum likelihood and large margins.

The models are tested on the core test set. A partial copy that lacks it is tested on every fourth
training speaker instead, and trained on the others.
"""

import numpy as np
from gmm_speech import compare, parser

import distml


def split_by_speaker(data):
    """Return the frames of the speakers to train on, and of those to test on."""
    speakers = np.unique(data.groups)
    if len(speakers) < 4:
        raise SystemExit(
            f"there is no test set, and {len(speakers)} speakers are too few to make one"
        )
    is_test = np.isin(data.groups, speakers[3::4])
    last_frames = np.cumsum(data.lengths) - 1
    return [
        distml.Dataset(
            data.X[side], data.y[side], data.groups[side], data.lengths[side[last_frames]]
        )
        for side in (~is_test, is_test)
    ]


def main(arguments=None):
    options = parser(__doc__).parse_args(arguments)
    files = distml.import_timit(options.folder, options.out)
    if "train" not in files:
        raise SystemExit(f"{options.folder} has no training speakers")
    train = distml.read_hdf5(files["train"])
    if "test" in files:
        compare(train, distml.read_hdf5(files["test"]), options)
    else:
        print("No core test set: testing on every fourth training speaker.")
        compare(*split_by_speaker(train), options)


if __name__ == "__main__":
    main()

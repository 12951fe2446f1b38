"""Maximum likelihood against large margins on 1.19 million frames, which is the size of TIMIT.

The corpus is Debian's festvox-ru: 620 utterances of one Russian speaker, by Nickolay V. Shmyrev.
Run `apt-get download festvox-ru` and `dpkg-deb -x festvox-ru_*.deb FOLDER`.
"""

from pathlib import Path

from gmm_speech import compare, parser

import distml

VOICE = "usr/share/festival/voices/russian/msu_ru_nsh_clunits"


def main(arguments=None):
    options = parser(__doc__)
    options.add_argument("--hop-ms", type=float, default=5, help="10 gives half the frames")
    options = options.parse_args(arguments)
    voice = Path(options.folder, VOICE)
    folder = voice if voice.is_dir() else options.folder
    files = distml.import_speech(folder, options.out, hop_ms=options.hop_ms)
    compare(distml.read_hdf5(files["train"]), distml.read_hdf5(files["test"]), options)


if __name__ == "__main__":
    main()

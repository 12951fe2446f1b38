"""LMNN on the ORL faces: 38 x 31 pixels, 200 principal components, 7 of 10 images to train on."""

import argparse
from pathlib import Path

from corpora import read_faces
from lmnn_common import mean_errors, print_errors

PUBLISHED = {"Euclidean": 6.03, "LMNN, alpha=0": 3.28, "LMNN": None}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("faces", type=Path, help="the zip file, or its folder")
    parser.add_argument("--splits", type=int, default=100)
    arguments = parser.parse_args()
    faces = read_faces(arguments.faces, size=(31, 38))
    print_errors(mean_errors(faces, arguments.splits, 200, PUBLISHED), PUBLISHED)

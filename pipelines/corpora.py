"""Readers for public data sets, in the form in which they are distributed."""

import gzip
import io
import zipfile
from pathlib import Path

import numpy as np
from PIL import Image
from scipy.ndimage import affine_transform

Labelled = tuple[np.ndarray, np.ndarray]


def read_mnist(folder: Path, split: str) -> Labelled:
    """Read the "train" or "t10k" IDX files as deskewed rows of pixels in [0, 1]."""
    pixels = gzip.decompress((folder / f"{split}-images-idx3-ubyte.gz").read_bytes())
    labels = gzip.decompress((folder / f"{split}-labels-idx1-ubyte.gz").read_bytes())
    images = np.frombuffer(pixels, np.uint8, offset=16).reshape(-1, 28, 28)
    rows = np.array([deskew(image / 255).ravel() for image in images], dtype=np.float32)
    return rows, np.frombuffer(labels, np.uint8, offset=8)


def deskew(image: np.ndarray) -> np.ndarray:
    """Shear a digit upright about its centroid, and move that to the centre."""
    mass = image / image.sum()
    rows, columns = np.arange(image.shape[0]), np.arange(image.shape[1])
    centroid = np.array([mass.sum(axis=1) @ rows, mass.sum(axis=0) @ columns])
    down, across = rows - centroid[0], columns - centroid[1]
    slant = (down @ mass @ across) / (mass.sum(axis=1) @ down**2)
    shear = np.array([[1, 0], [slant, 1]])
    centre = (np.array(image.shape) - 1) / 2
    return affine_transform(image, shear, offset=centroid - shear @ centre, order=1)


def read_table(path: Path) -> Labelled:
    """Read a CSV, gzipped or not, that has a header and its label last."""
    cells = np.loadtxt(path, str, delimiter=",", skiprows=1, quotechar='"', comments=None)
    return cells[:, :-1].astype(np.float64), cells[:, -1]


def read_faces(path: Path, size: tuple[int, int] | None = None) -> Labelled:
    """Read a zip or folder of PGM faces, one folder a person, resized to (width, height)."""
    root = zipfile.Path(path) if path.is_file() else path
    rows, people = [], []
    for person in sorted((item for item in root.iterdir() if item.is_dir()), key=str):
        for file in sorted((item for item in person.iterdir() if item.suffix == ".pgm"), key=str):
            image = Image.open(io.BytesIO(file.read_bytes()))
            rows.append(np.ravel(image.resize(size, Image.Resampling.BOX) if size else image))
            people.append(person.name)
    return np.array(rows, np.float32), np.array(people)

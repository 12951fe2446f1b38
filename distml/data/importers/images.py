"""A folder or zip of images, with one subfolder a class. Each image's pixels become a row."""

import glob
import logging
import re
import warnings
import zipfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from itertools import islice
from pathlib import Path, PurePosixPath
from typing import IO, Any

import numpy as np

from distml.core.extras import import_extra
from distml.core.limits import MAX_COLUMNS
from distml.core.names import listed
from distml.data.dataset import Dataset
from distml.data.importers.pieces import Piece, pieces_of
from distml.data.importers.streams import BLOCK_BYTES
from distml.data.layout import Layout

logger = logging.getLogger(__name__)

_PURPOSE = "reading images"
# Pillow hands some other formats, such as EPS, to outside programs.
_FORMATS = ("PNG", "JPEG", "PPM", "BMP", "GIF", "TIFF", "WEBP")
_GRAY_MODES = {"1": "L", "L": "L", "LA": "L", "I": "F", "I;16": "F", "I;16B": "F", "F": "F"}

Opener = Callable[[str], IO[bytes]]


def read_images(path: Path, layout: Layout) -> Iterator[Piece]:
    """Yield the images in pieces, in the order of their paths."""
    size, folder = _size(layout.resize), f"{layout.features or ''}/".replace("//", "/").lstrip("/")
    with _files(path) as (files, opened):
        names = _image_names([name for name in files if name.startswith(folder)])
        labels = _labels(names, layout)
        read = partial(_read_image, opened, size=size, gray=layout.gray)
        first = read(names[0])
        if layout.expected and first.size != (n_features := layout.expected.n_features):
            raise ValueError(
                f"{names[0]} has {first.size:,} values, of shape {first.shape}, but "
                f"{n_features:,} are needed; match the training images with --resize or --gray"
            )
        rows = (_like(first, names[0], read(name), name).ravel() for name in names)
        step = max(1, BLOCK_BYTES // first.nbytes)
        blocks = (np.stack(list(islice(rows, step))) for _ in range(0, len(names), step))
        whole = Dataset(np.broadcast_to(0, (len(names), first.size)), labels, ids=np.array(names))
        yield from pieces_of(whole, blocks, layout)


@contextmanager
def _files(path: Path) -> Iterator[tuple[list[str], Opener]]:
    if path.is_dir():
        found = glob.glob("**", root_dir=path, recursive=True)  # noqa: PTH207  (follows links)
        names = [Path(name).as_posix() for name in found if not (path / name).is_dir()]
        yield names, lambda name: (path / name).open("rb")
    elif not zipfile.is_zipfile(path) and path.suffix.lower() != ".zip":  # one image
        yield [path.name], lambda _: path.open("rb")
    else:
        with zipfile.ZipFile(path) as archive:
            yield [name for name in archive.namelist() if not name.endswith("/")], archive.open


def _image_names(files: list[str]) -> list[str]:
    extensions = import_extra("PIL.Image", "images", _PURPOSE).registered_extensions()
    visible = sorted(name for name in files if not re.search(r"(^|/)(\.|__MACOSX/)", name))
    names = [name for name in visible if extensions.get(Path(name).suffix.lower()) in _FORMATS]
    if not names:
        raise ValueError(
            "it holds no images; for audio give --format timit or speech to `distml import`, "
            "and for tables name the files themselves"
        )
    if others := sorted(set(visible) - set(names)):
        logger.warning("leaving out what is not PNG, JPEG or the like: %s", listed(others, 5))
    return names


def _labels(names: list[str], layout: Layout) -> np.ndarray | None:
    """The class is the folder that an image is in."""
    folders = [PurePosixPath(name).parent for name in names]
    depths = {len(folder.parts): name for folder, name in zip(folders, names, strict=True)}
    labels = [folder.name for folder in folders]
    if len(depths) > 1:
        fault = f"{' and '.join(list(depths.values())[:2])} are at different depths"
    elif len({folder.parent for folder in folders}) > 1:
        tops = sorted({str(folder.parent) for folder in folders})
        fault = f"the classes are spread over {listed(tops, 5)}; choose one with --features"
    elif 0 in depths:
        fault = "these are in no subfolder"
    else:
        return np.array(labels)
    if layout.needs_label:
        raise ValueError(f"images need one subfolder a class, but {fault}")
    return None


def _size(text: str | None) -> tuple[int, int] | None:
    if text is None:
        return None
    match = re.fullmatch(r"([1-9][0-9]*)[xX]([1-9][0-9]*)", text)
    if not match or int(match[1]) * int(match[2]) > MAX_COLUMNS:
        raise ValueError(f"--resize must be like 32x32, up to {MAX_COLUMNS:,} pixels, not {text!r}")
    return int(match[1]), int(match[2])


def _read_image(opened: Opener, name: str, size: tuple[int, int] | None, gray: bool) -> np.ndarray:
    from PIL import Image, ImageOps

    try:
        with opened(name) as file, warnings.catch_warnings():
            warnings.simplefilter("error", Image.DecompressionBombWarning)
            image: Any = Image.open(file, formats=_FORMATS)
            mode = _GRAY_MODES.get(image.mode, "L" if gray else "RGB")
            width, height = size or image.size
            if width * height * len(mode) > MAX_COLUMNS:
                raise ValueError(
                    f"{width}x{height} is past the limit of {MAX_COLUMNS:,} columns; give --resize"
                )
            image = ImageOps.exif_transpose(image).convert(mode)
            return np.asarray(image.resize(size) if size else image)
    except Image.UnidentifiedImageError:
        raise ValueError(f"{name} is damaged, or is no image") from None
    except (OSError, ValueError, SyntaxError, Warning, Image.DecompressionBombError) as error:
        raise ValueError(f"{name}: {error}") from None


def _like(first: np.ndarray, first_name: str, pixels: np.ndarray, name: str) -> np.ndarray:
    if pixels.shape[:2] != first.shape[:2]:
        size, wanted = (f"{image.shape[1]}x{image.shape[0]}" for image in (pixels, first))
        raise ValueError(f"{name} is {size}, but {first_name} is {wanted}; give --resize {wanted}")
    if pixels.ndim != first.ndim:
        raise ValueError(f"only one of {name} and {first_name} is in colour; give --gray")
    if pixels.dtype != first.dtype:
        raise ValueError(f"only one of {name} and {first_name} has 8 bits a pixel")
    return pixels

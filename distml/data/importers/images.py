"""A folder or zip of images, with one subfolder a class. Each image's pixels become a row."""

import glob
import logging
import re
import warnings
import zipfile
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from itertools import chain, islice
from pathlib import Path, PurePosixPath
from typing import IO, Any, NamedTuple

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
_GRAY_MODES = {"1": "L", "L": "L", "LA": "L", "I": "F", "F": "F"}
_SUBFILE_TYPE = 254  # the TIFF tag whose lowest bit marks a thumbnail

Opener = Callable[[str], IO[bytes]]


class _Image(NamedTuple):
    """`name` is the file's, with the number of the page if it has several."""

    file: str
    name: str
    pixels: np.ndarray


def read_images(path: Path, layout: Layout) -> Iterator[Piece]:
    """Yield the images in pieces, in the order of their paths."""
    size, folder = _size(layout.resize), f"{layout.features or ''}/".replace("//", "/").lstrip("/")
    with _files(path) as (files, opened):
        names = _image_names([name for name in files if name.startswith(folder)])
        labels = dict(zip(names, _labels(names, layout), strict=True))
        images = _alike(
            (each for name in names for each in _read(opened, name, size, layout.gray)), layout
        )
        first = next(images)
        images, step = chain([first], images), max(1, BLOCK_BYTES // first.pixels.nbytes)
        while batch := list(islice(images, step)):
            X = np.stack([image.pixels.ravel() for image in batch])
            y = np.array([labels[image.file] for image in batch]) if labels[first.file] else None
            ids = np.array([image.name for image in batch])
            yield from pieces_of(Dataset(X, y, ids=ids), [X], layout)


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
    if not visible:
        raise ValueError("it holds no files")
    if not names:
        kind, count = Counter(Path(name).suffix.lower() for name in visible).most_common(1)[0]
        advice = (
            f"name the files themselves, unpacked, or give a quoted pattern like 'data/*{kind}'"
        )
        if kind in (".wav", ".flac", ".sph", ".phn"):
            advice = "give --format timit or speech to `distml import`"
        raise ValueError(
            f"it holds {count:,} {kind or 'other'} file{'s' * (count > 1)}, and no images; {advice}"
        )
    if others := sorted(set(visible) - set(names)):
        logger.warning("leaving out what is not PNG, JPEG or the like: %s", listed(others, 5))
    return names


def _labels(names: list[str], layout: Layout) -> list[str]:
    """The class is the folder that an image is in. Where there are no classes, all are empty."""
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
        return labels
    if layout.needs_label:
        raise ValueError(f"images need one subfolder a class, but {fault}")
    return [""] * len(names)


def _size(text: str | None) -> tuple[int, int] | None:
    if text is None:
        return None
    match = re.fullmatch(r"([1-9][0-9]*)[xX]([1-9][0-9]*)", text)
    if not match or int(match[1]) * int(match[2]) > MAX_COLUMNS:
        raise ValueError(f"--resize must be like 32x32, up to {MAX_COLUMNS:,} pixels, not {text!r}")
    return int(match[1]), int(match[2])


def _read(opened: Opener, name: str, size: tuple[int, int] | None, gray: bool) -> Iterator[_Image]:
    """Yield a file's image, or each of its pages or frames."""
    from PIL import Image

    try:
        with opened(name) as file:
            with warnings.catch_warnings(action="error", category=Image.DecompressionBombWarning):
                image = Image.open(file, formats=_FORMATS)
            pages = _pages(image)
            if len(pages) > 1:
                logger.info("each of the %d pages of %s is a row", len(pages), name)
            for page in pages:
                image.seek(page)
                title = f"{name}[{page + 1}]" if len(pages) > 1 else name
                yield _Image(name, title, _pixels(image, size, gray))
    except Image.UnidentifiedImageError:
        raise ValueError(f"{name} is damaged, or is no image that Pillow can read") from None
    except (OSError, ValueError, SyntaxError, Warning, Image.DecompressionBombError) as error:
        raise ValueError(f"{name}: {error}") from None


def _pages(image: Any) -> list[int]:
    """Leave out the previews that cameras add to a JPEG, and scanners to a TIFF."""
    from PIL.ImageSequence import Iterator as frames

    if image.format == "TIFF":
        pages: Any = frames(image)
        kinds = [page.tag_v2.get(_SUBFILE_TYPE, 0) for page in pages]
        return [page for page, kind in enumerate(kinds) if not kind & 1] or [0]
    return [0] if image.format == "MPO" else list(range(getattr(image, "n_frames", 1)))


def _pixels(image: Any, size: tuple[int, int] | None, gray: bool) -> np.ndarray:
    from PIL import ImageOps

    mode = _GRAY_MODES.get(image.mode.partition(";")[0], "L" if gray else "RGB")
    width, height = size or image.size
    if width * height * len(mode) > MAX_COLUMNS:
        raise ValueError(
            f"{width}x{height} is past the limit of {MAX_COLUMNS:,} columns; give --resize"
        )
    image = ImageOps.exif_transpose(image)
    if image.has_transparency_data and mode != "F":
        image = _opaque(image.convert("RGBA"))
    image = image.convert(mode)
    return np.asarray(image.resize(size) if size else image)


def _opaque(image: Any) -> Any:
    """Lay an image on white paper, or on black if all its ink is white."""
    from PIL import Image

    on_white = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image)
    if np.asarray(on_white).min() < 255 or not image.getchannel("A").getbbox():
        return on_white
    return Image.alpha_composite(Image.new("RGBA", image.size, "black"), image)


def _alike(images: Iterable[_Image], layout: Layout) -> Iterator[_Image]:
    """Raise at an image that differs from the first in size or kind, or that suits no model."""
    first = None
    for image in images:
        if first is None:
            first, shape = image, image.pixels.shape
            if layout.expected and image.pixels.size != layout.expected.n_features:
                raise ValueError(
                    f"{image.name} has {image.pixels.size:,} values, of shape {shape}, but "
                    f"{layout.expected.n_features:,} are needed; match the training images with "
                    "--resize or --gray"
                )
        if image.pixels.shape[:2] != shape[:2]:
            size, wanted = (f"{s[1]}x{s[0]}" for s in (image.pixels.shape, shape))
            raise ValueError(
                f"{image.name} is {size}, but {first.name} is {wanted}; give --resize {wanted}"
            )
        if image.pixels.ndim != len(shape):
            raise ValueError(f"only one of {image.name} and {first.name} is in colour; give --gray")
        if image.pixels.dtype != first.pixels.dtype:
            raise ValueError(f"only one of {image.name} and {first.name} has 8 bits a pixel")
        yield image

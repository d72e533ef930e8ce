"""A folder of images as a table: a row for each image, whose label is its class's folder."""

import re
from collections import Counter
from dataclasses import replace
from pathlib import Path

from kccadaml.core.errors import InputError
from kccadaml.io.folders import visible_files
from kccadaml.io.frames import from_frame
from kccadaml.io.input_file import InputFile
from kccadaml.io.table import Table, listed, normalise_text

# Of every format that encoders/images.py reads.
IMAGE_SUFFIXES = (
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".pjpeg", ".png", ".apng", ".webp", ".avif", ".gif"),
    *(".tif", ".tiff", ".bmp", ".ppm", ".pgm", ".pbm", ".pnm", ".jp2", ".j2k", ".jpf", ".jpx"),
)
_UNLABELLED = re.compile(r"(un|no[ _-]?|not[ _-]?)label(l?ed|s)?([ _-]?(images|data))?")
# Such as train, seg_test, Validation Set or val2017.
_SPLIT = re.compile(
    r"([a-z]+[ _-])?(?P<kind>train|test|val|dev|eval|holdout|pred|label+ed)(ing|id|idation)?"
    r"[ _-]?(set|data|images|\d+)?"
)
_CONTAINERS = ("images", "imgs", "img", "pictures", "photos", "data", "dataset")
Folders = tuple[str, ...]  # those that hold an image, from the outermost


def read_image_folder(file: InputFile) -> Table:
    files = [path.relative_to(file.path) for path in visible_files(file.path)]
    images = [path for path in files if path.suffix.lower() in IMAGE_SUFFIXES]
    others = sorted(set(files) - set(images))
    if not images:
        example = f", but files such as {others[0]}" if others else ""
        raise InputError(
            f"{file.name} is a folder with no Parquet parts and no images that can be read"
            f"{example}. Name a table's file, or save the images as JPEG or PNG."
        )
    if others:
        file.note(
            f"Skipped {len(others):,} files of {file.name} that are not images of a known format, "
            f"such as {others[0]}."
        )
    label = next((name for name in file.expected[:1] if normalise_text(name) != "image"), "label")
    columns = {"image": [path.as_posix() for path in images], label: _labels(file, images)}
    return replace(from_frame(columns), name=file.name)


def _labels(file: InputFile, images: list[Path]) -> list[str]:
    """Each image's outermost folder, below any that only wrap or split the data; or ""."""
    folders = [() if _is_unlabelled(path.parts[:-1]) else path.parts[:-1] for path in images]
    skipped: list[str] = []
    has_loose_images = any(len(p.parts) == 1 or _is_unlabelled(p.parts[:1]) for p in images)
    while _outermost_are_no_classes(folders, has_loose_images and not skipped):
        skipped += _outermost(folders)
        folders = [own[1:] for own in folders]
    classes = _outermost(folders)
    if skipped:
        found = f"The classes are {listed(classes)}" if classes else "No image has a label"
        file.note(f"In {file.name}, {listed(skipped)} only group the images. {found}.")
    inner = Counter(name for _, name in {own[:2] for own in folders if len(own) > 1})
    shared = [name for name, count in inner.items() if count > 1 and not _split_kind(name)]
    if len(shared) > 1:
        file.note(
            f"In {file.name}, the classes are the outer folders, {listed(classes)}. If they are "
            f"the inner ones, {listed(sorted(shared))}, give each outer folder by itself."
        )
    return [own[0] if own else "" for own in folders]


def _outermost_are_no_classes(folders: list[Folders], has_loose_images: bool) -> bool:
    """One folder named train may be a class, beside car and bus. Beside test, it is a split."""
    names = _outermost(folders)
    if len(names) != 1:
        return len(set(map(_split_kind, names)) - {None}) > 1
    if _split_kind(names[0]) or normalise_text(names[0]) in _CONTAINERS:
        return True
    # An unpacked archive often has one folder around all. Beside loose images, it is a class.
    return not has_loose_images and all(len(own) > 1 for own in folders if own)


def _outermost(folders: list[Folders]) -> list[str]:
    return sorted({own[0] for own in folders if own})


def _split_kind(name: str) -> str | None:
    found = _SPLIT.fullmatch(normalise_text(name))
    return found["kind"] if found else None


def _is_unlabelled(folders: Folders) -> bool:
    return any(_UNLABELLED.fullmatch(normalise_text(name)) for name in folders)

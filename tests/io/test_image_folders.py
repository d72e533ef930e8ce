"""Folders of images, as people lay them out."""

import pytest

from kccadaml.io.reader import read_table
from kccadaml.values.vectors import image_cells


def table_of(folder, names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).touch()
    return read_table(folder, ["animal"])


def labels(table):
    return dict(zip(*(table.text(name).to_pylist() for name in ("image", "animal")), strict=True))


def test_a_folder_of_class_folders_is_a_table(tmp_path, caplog):
    images = {"cat/9.JPG": "cat", "cat/10.avif": "cat", "dog/x/1.jfif": "dog", "loose.ppm": ""}
    clutter = [".hid/2.png", "cat/@eaDir/9.JPG/small.jpg", "__MACOSX/cat/9.JPG", "cat/Thumbs.db"]
    table = table_of(tmp_path, [*images, *clutter, "notes.txt"])
    assert list(labels(table).items()) == list(images.items())
    assert image_cells(table, "image")[0] == tmp_path / "cat/9.JPG"
    assert "Skipped 1 files" in caplog.text
    assert "notes.txt" in caplog.text


@pytest.mark.parametrize(
    ("folders", "note"),
    [
        ({"train/cat": "cat", "train/dog": "dog", "test/cat": "cat"}, "test, train only group"),
        ({"Training Set/cat": "cat", "val2017/dog": "dog", "test": ""}, "classes are cat, dog"),
        ({"seg_train/seg_train/cat": "cat", "seg_test/seg_test/dog": "dog"}, "only group"),
        ({"pets/cat": "cat", "pets/dog": "dog", "pets/Unlabeled/2024": ""}, "pets only group"),
        ({"pets/train/cat": "cat", "pets/valid/dog": "dog"}, "classes are cat, dog"),
        ({"labelled/cat": "cat", "unlabelled": ""}, "classes are cat"),
        ({"images": ""}, "No image has a label"),
        ({"a/cat": "a", "a/dog": "a", "b/cat": "b", "b/dog": "b"}, "inner ones, cat, dog"),
        ({"train": "train", "bus": "bus"}, None),
        ({"freight train": "freight train", "night train": "night train"}, None),
        ({"cat/train": "cat", "cat/test": "cat", "dog/train": "dog", "dog/test": "dog"}, None),
        ({"cat": "cat", "no_label": ""}, None),
        ({"cat/monday": "cat", "unlabelled": ""}, None),
    ],
)
def test_the_classes_are_found_below_splits_and_wrappers(tmp_path, caplog, folders, note):
    expected = {f"{folder}/1.png": label for folder, label in folders.items()}
    assert labels(table_of(tmp_path, expected)) == expected
    assert note in caplog.text if note else not caplog.text


def test_linked_folders_are_followed_but_not_in_a_circle(tmp_path):
    table_of(tmp_path, ["elsewhere/1.png", "pets/dog/2.png"])
    (tmp_path / "pets/cat").symlink_to(tmp_path / "elsewhere")
    (tmp_path / "pets/dog/up").symlink_to(tmp_path)
    assert labels(table_of(tmp_path / "pets", [])) == {"cat/1.png": "cat", "dog/2.png": "dog"}

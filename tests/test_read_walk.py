"""Walking finds each image once, in order, and nothing else."""

import pytest

from cbirdb.errors import CbirError
from cbirdb.read.walk import image_files


def create(folder, *names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).touch()
    return [folder / name for name in names]


def test_images_come_sorted_from_every_level_in_any_letter_case(tmp_path):
    images = create(tmp_path, "a.JPG", "b/c/d.tiff", "b/é 'x'.Png", "c.jpg/inside.webp", "z.bmp")
    assert list(image_files([tmp_path])) == images


def test_clutter_is_skipped(tmp_path):
    create(tmp_path, "Thumbs.db", "._x.jpg", "notes.txt", ".cache/x.jpg", "__MACOSX/x.jpg")
    images = create(tmp_path, "x.jpg")
    assert list(image_files([tmp_path])) == images


def test_links_are_followed_once_and_loops_end(tmp_path):
    create(tmp_path, "top/a.jpg", "elsewhere/b.jpg")
    top = tmp_path / "top"
    (top / "linked").symlink_to(tmp_path / "elsewhere")
    (top / "loop").symlink_to(top)
    (top / "self.jpg").symlink_to(top / "self.jpg")
    assert list(image_files([top])) == [top / "a.jpg", top / "linked" / "b.jpg"]


def test_whatever_is_named_explicitly_is_taken(tmp_path):
    scan, hidden, inside = create(tmp_path, "scan", "._x.jpg", ".hidden/y.jpg")
    assert list(image_files([scan, hidden, inside.parent])) == [scan, hidden, inside]


def test_a_missing_path_is_refused_before_any_file_is_given(tmp_path):
    create(tmp_path, "a.jpg")
    with pytest.raises(CbirError, match="typo does not exist"):
        image_files([tmp_path, tmp_path / "typo"])


def test_phone_photos_and_slides_are_found_but_not_the_parts_of_a_slide(tmp_path):
    create(tmp_path, "c/Data0000.dat", "c/preview.jpg", "d.jpg", "d(1,0).jpg", "d_macro.jpg", "d_map2.jpg")
    images = create(tmp_path, "a.HEIC", "a.avif", "b.ndpi", "b.svs", "c.mrxs", "d.vms", "d2.jpg")
    assert list(image_files([tmp_path])) == images

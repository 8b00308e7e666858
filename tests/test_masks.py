"""Masks in every usual form give the same region, find their images, and survive `cbirdb segment`."""

import io

import numpy as np
import pytest
from PIL import Image, ImageOps
from reference_regions import dice
from test_cli_support import run
from test_regions import disc, photo

from cbirdb.errors import CbirError, ImageError
from cbirdb.picture import Picture
from cbirdb.read.masks import MaskFinder, decode_mask, encode_mask, mask_file, read_mask
from cbirdb.read.photos import read_picture
from cbirdb.read.walk import image_files
from cbirdb.regions.lesion import with_regions

TRUTH = disc(40, 80, 100)
WHITE = TRUTH.astype(np.uint8) * 255
PICTURE = Picture(photo(TRUTH))


def saved(image, form="PNG", orientation=None):
    image = Image.fromarray(image) if isinstance(image, np.ndarray) else image
    exif, content = Image.Exif(), io.BytesIO()
    if orientation:
        exif[274] = orientation
    image.save(content, form, exif=exif)
    return content.getvalue()


def touch(root, *names):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(name)
    return [root / name for name in names]


FORMS = {
    "booleans": TRUTH,
    "fractions": TRUTH * 0.8 + 0.1,
    "one bit": saved(TRUTH),
    "0 and 1": saved(WHITE // 255),
    "0 and 1 in 16 bits": saved(TRUTH.astype(np.uint16)),
    "numbered regions": saved(WHITE // 255 + disc(9, 80, 100) * np.uint8(2)),
    "0 and 255": saved(WHITE),
    "dark blue": saved(np.dstack([0 * WHITE, 0 * WHITE, WHITE // 2])),
    "palette": saved(Image.fromarray(WHITE).convert("P")),
    "JPEG": saved(WHITE, "JPEG"),
    "opaque": saved(np.dstack([WHITE] * 3 + [WHITE | 255])),
    "black on clear": saved(np.dstack([0 * WHITE] * 3 + [WHITE])),
    "cut-out": saved(np.dstack([PICTURE.pixels, WHITE])),
    "clear corners": saved(np.dstack([WHITE, disc(130) * np.uint8(255)])),
    "larger": Image.fromarray(WHITE.repeat(3, 0).repeat(3, 1)),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_region(form):
    assert (read_mask(FORMS[form], PICTURE) == TRUTH).all()


def test_a_smaller_mask_is_enlarged():
    assert dice(read_mask(Image.fromarray(WHITE).resize((85, 64)), PICTURE), TRUTH) > 0.97


def test_one_pixel_of_a_large_mask_is_still_a_region():
    mask = np.zeros((1920, 2560), bool)
    mask[505, 1005] = True
    assert np.argwhere(read_mask(mask, PICTURE)).tolist() == [[50, 100]]


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        (0 * WHITE, "is empty"),
        (WHITE[:, :192], "another shape"),
        (WHITE.T, "another shape"),
        (b"text", "mask cannot be used"),
        (TRUTH * np.nan, "NaN"),
    ],
)
def test_a_bad_mask_is_refused_with_its_cause(source, cause):
    with pytest.raises(ImageError, match=cause):
        read_mask(source, PICTURE)


@pytest.mark.parametrize("form", ["JPEG", "TIFF"])
@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("width", [192, 256])
def test_a_mask_turns_with_its_photo(form, orientation, width):
    picture = read_picture(saved(PICTURE.pixels[:, :width], form, orientation), 256)
    stored, upright = WHITE[:, :width], picture.pixels[..., 0] < 172
    seen = np.asarray(ImageOps.exif_transpose(Image.open(io.BytesIO(saved(stored, "PNG", orientation)))))
    written = mask_file(seen > 0, picture)
    masks = [saved(stored), saved(stored, form, orientation), saved(seen, "PNG", 1), written]
    masks.append(np.asarray(Image.open(io.BytesIO(written))))  # as after an editor drops the tag
    if seen.shape != stored.shape:
        masks.append(saved(seen))
    assert min(dice(read_mask(mask, picture), upright) for mask in masks) > 0.98


def test_a_stored_mask_is_small_and_comes_back_the_same():
    assert len(encode_mask(TRUTH)) < 500 and (decode_mask(encode_mask(TRUTH)) == TRUTH).all()


def test_masks_are_found_by_name_in_any_case_and_in_mirrored_subfolders(tmp_path):
    images = touch(tmp_path / "in", "a.jpg", "b.1.jpg", "C.JPG", "p1/x.jpg", "p2/x.jpg", "p3/x.jpg", "d.jpg")
    masks = touch(tmp_path / "m", "a_segmentation.png", "b.1_Mask.tif", "c.png", "P1/x.png", "p2/x_mask.png")
    assert list(map(MaskFinder(tmp_path / "m", images).find, images)) == [*masks, None, None]


@pytest.mark.parametrize("named", [False, True])
def test_masks_beside_their_images_are_found_and_are_not_images(tmp_path, named):
    *images, mask = touch(tmp_path, "a.jpg", "b.jpg", "b.png", "A_mask.png")
    folder = tmp_path if named else None
    assert list(image_files([tmp_path], folder)) == list(image_files([*images, mask], folder)) == images
    assert list(map(MaskFinder(folder).find, images)) == [mask, None, None]


def test_the_masks_folder_is_never_walked_for_images(tmp_path):
    image, other, mask = touch(tmp_path, "images/a.jpg", "images/face_mask.jpg", "masks/a.png")
    for paths in ([tmp_path], [image.parent, mask.parent], [image, other, mask]):
        assert list(image_files(paths, exclude=mask.parent)) == [image, other]


def test_an_ambiguous_pairing_is_refused(tmp_path):
    images = touch(tmp_path, "in/a.jpg", "in/p1/x.jpg", "in/p2/x.jpg")
    touch(tmp_path, "m/a.png", "m/a_mask.png", "m/x.png")
    for image, cause in zip(images, ["several masks", "as well", "as well"], strict=True):
        with pytest.raises(ImageError, match=cause):
            MaskFinder(tmp_path / "m", images).find(image)
    with pytest.raises(CbirError, match="not a folder"):
        MaskFinder(tmp_path / "typo")


def test_segment_writes_full_size_masks_that_read_back(tmp_path):
    large = Image.fromarray(PICTURE.pixels).resize((1200, 900))
    images = touch(tmp_path / "in", "p1/a.jpg", "p2/a.jpg", "blank.jpg", "broken.jpg")[:3]
    contents = [saved(large, "JPEG", 3), saved(large, "JPEG", 6), saved(0 * WHITE, "JPEG")]
    for image, content in zip(images, contents, strict=True):
        image.write_bytes(content)
    outcome = run("segment", tmp_path / "in", "--out", tmp_path / "out")
    assert outcome.status == 0 and "3 masks, 1 of them doubtful" in outcome.err
    assert "blank_segmentation.png" in outcome.err and "broken.jpg: the file is not an image" in outcome.err
    for image in images:
        mask, picture = MaskFinder(tmp_path / "out").find(image), read_picture(image, 256)
        with Image.open(mask) as written, Image.open(image) as original:
            assert written.size == original.size
        assert dice(read_mask(mask, picture), with_regions(picture, None, None)[0].lesion) > 0.995


def test_segment_replaces_no_mask_unasked(tmp_path):
    first, second, mask = touch(tmp_path, "p1/a.png", "p2/A.jpg", "out/a_segmentation.png")
    first.write_bytes(saved(PICTURE.pixels))
    assert "would both have" in run("segment", first, second, "--out", mask.parent, "--overwrite").err
    assert "already there" in run("segment", first, "--out", mask.parent).err
    assert mask.read_text() == "out/a_segmentation.png"
    assert run("segment", first, "--out", mask.parent, "--overwrite").status == 0
    assert dice(read_mask(mask, PICTURE), TRUTH) > 0.85

"""Files of every kind, all the way into a collection and back as queries."""

import io

import pytest
from data_sets import data_set
from PIL import ExifTags, Image
from skimage import data
from test_read_dicom import dicom
from test_read_formats import heic, png_claiming
from test_read_photos import NOISE, encoded, oriented
from test_read_samples import FILES

from cbirdb.read.photos import read_frames

TISSUE = data.immunohistochemistry()


def stored(collection, query):
    return collection.con.execute(query).fetchall()


def test_a_mixed_folder_gives_its_images_and_a_cause_for_each_bad_file(empty, tmp_path):
    tiles = [TISSUE[top : top + 64, :64] for top in range(0, 384, 64)]
    exif = oriented(1)
    exif[ExifTags.Base.Artist] = "Roe^Jane"
    good = {
        "a b.HEIC": heic(tiles[0], exif=exif.tobytes()),
        "it's.webp": encoded(tiles[1], "WEBP", exif=exif),
        'é "x".bmp': encoded(tiles[2], "BMP"),
        "png.jpg": encoded(tiles[3], exif=exif),
        "IM0001": dicom(tiles[4], "RGB"),
        "z.JPG": encoded(tiles[5], "JPEG", exif=exif, comment="Roe^Jane"),
    }
    bad = {"cut.dcm": dicom(NOISE, "RGB")[:-99], "empty.heic": b"", "huge.png": png_claiming(90_000, 90_000)}
    for name, content in (good | bad | {"Thumbs.db": b"x", "._z.JPG": b"x"}).items():
        (tmp_path / name).write_bytes(content)
    (tmp_path / "loop").symlink_to(tmp_path)
    empty.ingest(tmp_path)
    ids = dict(stored(empty, "SELECT parse_filename(path), cbir_id FROM cbir_images"))
    assert ids.keys() == good.keys()
    for name in good:
        assert empty.search(tmp_path / name, 1).ids == [ids[name]]
    causes = [row[1] for row in stored(empty, "FROM cbir_errors ORDER BY path")]
    for cause, expected in zip(causes, ["truncated", "empty", "limit of 300,000,000"], strict=True):
        assert expected in cause
    thumbnails = [row[1] for row in stored(empty, "FROM cbir_thumbnails")]
    assert len(thumbnails) == len(good)
    for jpeg in thumbnails:
        assert b"Roe" not in jpeg
        assert not Image.open(io.BytesIO(jpeg)).getexif()


@pytest.mark.slow
def test_a_48_megapixel_photo_is_far_nearer_its_small_copy_than_the_same_tissue_moved(empty, tmp_path):
    photo = Image.fromarray(TISSUE[:300, :400]).resize((8000, 6000))
    photo.resize((600, 450)).save(tmp_path / "a.jpg", quality=92)
    Image.fromarray(TISSUE[100:400, 100:500]).resize((600, 450)).save(tmp_path / "b.jpg", quality=92)
    empty.ingest(tmp_path)
    photo.save(tmp_path / "large.jpg", quality=92)
    found = empty.search(tmp_path / "large.jpg", 2)
    assert found.ids == [1, 2]
    assert found.distances[0] < found.distances[1] / 3


def test_every_frame_of_every_sample_is_ingested(empty):
    data_set("formats")
    empty.ingest(FILES)
    counts = dict(stored(empty, "SELECT path, count(*) FROM cbir_images GROUP BY ALL"))
    assert counts == {str(path.resolve()): len(list(read_frames(path.read_bytes(), 16))) for path in FILES}

"""Deep encoders, with the real DINOv2-small, and features added to a stored collection."""

import json
import shutil
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from scipy.spatial.distance import cdist
from test_cli_support import build_clinic, run

import cbirdb
from cbirdb.encoders import encoder
from cbirdb.errors import CbirError

DINO, RESNET = "facebook/dinov2-small", "timm/resnet18.a1_in1k"


def needs(*modules):
    absent = [module for module in modules if find_spec(module) is None]
    return pytest.mark.skipif(bool(absent), reason=f"{' and '.join(absent)} not installed")


needs_torch = needs("torch", "transformers")


def stored(con, feature):
    sql = f"SELECT vector FROM cbir_feature_{feature} JOIN cbir_images USING (cbir_id) ORDER BY path"
    return np.array([vector for (vector,) in con.execute(sql).fetchall()])


def settings(con, feature):
    return json.loads(
        con.execute("SELECT settings FROM cbir_features WHERE name = ?", [feature]).fetchone()[0]
    )


def directly(model, paths, layers=()):
    """The pooled vectors and the layers' mean standardised patches, from transformers alone."""
    import torch
    from transformers import AutoImageProcessor, AutoModel

    processor = AutoImageProcessor.from_pretrained(model, backend="pil")
    inputs = processor(images=[Image.open(path) for path in paths], return_tensors="pt")
    with torch.no_grad():
        output = AutoModel.from_pretrained(model)(**inputs, output_hidden_states=True)
    patches = [output.hidden_states[layer][:, 1:].numpy() for layer in layers]
    means = [
        ((p - p.mean(2, keepdims=True)) / np.sqrt(p.var(2, keepdims=True) + 1e-5)).mean(1) for p in patches
    ]
    return output.pooler_output.numpy(), means


def save_tiny_model(folder, seed):
    import torch
    from transformers import Dinov2Config, Dinov2Model

    torch.manual_seed(seed)
    config = Dinov2Config(hidden_size=16, num_hidden_layers=3, num_attention_heads=2, image_size=28)
    Dinov2Model(config).save_pretrained(folder)
    sizes = {"size": {"shortest_edge": 28}, "crop_size": {"height": 28, "width": 28}}
    (folder / "preprocessor_config.json").write_text(
        json.dumps({"image_processor_type": "BitImageProcessor", **sizes})
    )
    return folder


def in_new_process(*arguments, blocked=()):
    """Run a command as if `blocked` were not installed. Its last line lists the deep libraries it loaded."""
    code = (
        f"import sys; sys.modules.update(dict.fromkeys({blocked!r}));"
        "from cbirdb.cli.main import main; status = main();"
        "print([m for m in ('torch', 'transformers', 'huggingface_hub', 'h5py') if sys.modules.get(m)]);"
        "sys.exit(status)"
    )
    return subprocess.run([sys.executable, "-c", code, *map(str, arguments)], capture_output=True, text=True)


@pytest.fixture(scope="module")
def photos(tmp_path_factory):
    """Three photos, and last a query. Some are larger than the working scale, which encoders must not see."""
    from skimage import data

    folder, tissue = tmp_path_factory.mktemp("photos"), data.immunohistochemistry()
    parts = [
        np.tile(tissue, (2, 3, 1)),
        tissue[:150, :200],
        data.astronaut(),
        np.tile(tissue[50:], (3, 2, 1)),
    ]
    paths = [folder / f"{name}.png" for name in "abcq"]
    for path, pixels in zip(paths, parts, strict=True):
        Image.fromarray(pixels).save(path, compress_level=0)
    return paths


@pytest.fixture
def tiny(tmp_path):
    return save_tiny_model(tmp_path / "tiny", seed=0)


@needs_torch
@pytest.mark.slow
def test_dinov2_gives_the_vectors_and_the_neighbours_that_transformers_does(photos, tmp_path):
    from huggingface_hub import snapshot_download

    pooled, layers = directly(DINO, photos, (4, 8, 12))
    database = tmp_path / "dino.duckdb"
    assert run("ingest", database, *photos[:2]).status == 0
    assert "Gave 2 stored images" in run("ingest", database, "--encoder", DINO).err
    assert run("ingest", database, photos[2]).status == 0

    with cbirdb.connect(database, read_only=True) as con:
        np.testing.assert_allclose(stored(con, "dinov2_small"), pooled[:3], atol=2e-4)
        np.testing.assert_allclose(stored(con, "dinov2_small_layers"), np.hstack(layers)[:3], atol=2e-4)
        commit = Path(snapshot_download(DINO, allow_patterns="config.json")).name
        assert settings(con, "dinov2_small")["revision"] == commit
        sql = "SELECT distance FROM cbir_search(?, metric := 'dinov2_small') ORDER BY path"
        distances = np.ravel(con.execute(sql, [str(photos[3])]).fetchall())
    np.testing.assert_allclose(distances, cdist(pooled[3:], pooled[:3], "cosine")[0], atol=1e-4)

    for search in ([photos[3]], [1, "--metric", "dinov2_small"]):
        done = in_new_process("search", database, *search)
        assert (done.returncode, done.stdout.splitlines()[-1]) == (0, "[]")


@needs_torch
@pytest.mark.slow
def test_a_query_keeps_to_the_recorded_commit_and_prints_nothing(photos, empty, monkeypatch, capfd):
    import huggingface_hub

    empty.ingest(photos[1], encoder=DINO)
    encoder._loaded.cache_clear()
    download, asked = huggingface_hub.snapshot_download, []
    monkeypatch.setattr(
        huggingface_hub,
        "snapshot_download",
        lambda name, **options: asked.append(options["revision"]) or download(name, **options),
    )
    capfd.readouterr()
    empty.ingest(encoder=DINO)
    assert empty.search(photos[1], metric="dinov2_small").distances[0] < 1e-5
    assert asked == [settings(empty.con, "dinov2_small")["revision"]]
    assert capfd.readouterr().err == ""


@needs("timm")
@pytest.mark.slow
def test_a_timm_model_gives_the_vectors_that_timm_does(photos, empty):
    import timm
    import torch

    model = timm.create_model(f"hf-hub:{RESNET}", pretrained=True, num_classes=0).eval()
    transform = timm.data.create_transform(**timm.data.resolve_model_data_config(model))
    with torch.no_grad():
        expected = model(torch.stack([transform(Image.open(path)) for path in photos])).numpy()
    empty.ingest(photos, encoder=RESNET)
    np.testing.assert_allclose(stored(empty.con, "resnet18_a1_in1k"), expected, atol=2e-4)


@needs_torch
def test_each_image_of_several_batches_gets_its_own_vector_from_a_folder_model(tiny, draw, empty, tmp_path):
    draw(tmp_path / "images", 40)
    paths = sorted((tmp_path / "images").iterdir())
    (tmp_path / "images" / "s0-0007b.png").write_bytes(b"not a picture")
    Image.new("RGB", (1500, 20)).save(tmp_path / "images" / "s0-0020b.png")
    report = empty.ingest(tmp_path / "images", encoder=tiny)
    assert (report.added, report.failed) == (40, 2)
    np.testing.assert_allclose(stored(empty.con, "tiny"), directly(tiny, paths)[0], atol=1e-4)


@needs_torch
def test_a_changed_folder_is_refused(tiny, photos, empty):
    empty.ingest(photos[1], encoder=tiny)
    save_tiny_model(tiny, seed=1)
    encoder._loaded.cache_clear()
    with pytest.raises(CbirError, match="has changed"):
        empty.search(photos[2], metric="tiny")
    with pytest.raises(CbirError, match="has changed"):
        empty.ingest(photos[2])
    with pytest.raises(CbirError, match="folder of another name"):
        empty.ingest(encoder=tiny)
    assert len(empty) == 1


@needs_torch
def test_a_moved_folder_is_recognised(tiny, photos, empty):
    empty.ingest(photos[1], encoder=tiny)
    moved = tiny.rename(tiny.with_name("elsewhere"))
    encoder._loaded.cache_clear()
    with pytest.raises(CbirError, match="is gone"):
        empty.search(photos[1], metric="tiny")
    assert empty.ingest(encoder=moved).updated == 0
    assert empty.search(photos[1], metric="tiny").distances[0] < 1e-5


def edit_config(**changes):
    def edit(folder):
        config = json.loads((folder / "config.json").read_text())
        (folder / "config.json").write_text(json.dumps(config | changes))

    return edit


@needs_torch
@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda folder: (folder / "model.safetensors").rename(folder / "pytorch_model.bin"), "can run code"),
        (lambda folder: (folder / "config.json").unlink(), "no config.json"),
        (lambda folder: (folder / "model.safetensors").write_bytes(b"cut short"), "cannot be used"),
        (edit_config(num_hidden_layers=4, out_features=None, out_indices=None), "its weights lack"),
        (edit_config(transformers_weights="other.bin"), "could load code"),
        (shutil.rmtree, "is no folder and no name"),
    ],
)
def test_an_unusable_model_is_refused_and_changes_nothing(spoil, cause, tiny, photos, empty):
    spoil(tiny)
    with pytest.raises(CbirError, match=cause):
        empty.ingest(photos[1], encoder=tiny)
    assert (len(empty), empty.info()["features"]) == (0, [])


@pytest.mark.slow
def test_without_torch_only_an_encoder_is_refused(photos, tmp_path):
    ingest, blocked = ("ingest", tmp_path / "base.duckdb", photos[1]), ("torch", "huggingface_hub")
    assert in_new_process(*ingest).stdout == "[]\n"
    for model in (DINO, tmp_path):
        done = in_new_process(*ingest, "--encoder", model, blocked=blocked)
        assert done.returncode == 1
        assert done.stderr.endswith("run `pip install 'cbirdb[deep]'`.\n") and done.stderr.count("\n") == 1


def test_a_feature_added_later_equals_one_ingested_at_once_and_waits_for_a_missing_file(tmp_path, empty):
    database, photo = build_clinic(tmp_path), tmp_path / "photos" / "img03.png"
    empty.ingest(tmp_path / "photos", preset="skin", features="gabor")
    assert "add --preset skin" in run("ingest", database, "--feature", "shape").err
    assert run("ingest", database, "--preset", "skin").status == 0
    hidden = photo.rename(tmp_path / "hidden")
    outcome = run("ingest", database, "--feature", "gabor")
    assert "Gave 23 stored images" in outcome.err and "img03.png" in outcome.err
    hidden.rename(photo)
    assert "Gave 1 stored images" in run("ingest", database).err
    with cbirdb.connect(database) as con:
        np.testing.assert_array_equal(stored(con, "gabor"), stored(empty.con, "gabor"))
        assert con.execute("FROM cbir_errors").fetchall() == []
    assert "there is no feature 'gaboor'" in run("ingest", database, "--feature", "gaboor").err

"""Exports: what they hold, what they must not hold, reading them in place, and importing them."""

import json
import shutil
import subprocess
import sys
from contextlib import closing, contextmanager

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from drawn_lesions import draw_lesions, ingest_lesions
from drawn_slides import drawn_slide
from test_annotations import feature, ring, write

import cbirdb
from cbirdb import CbirError
from cbirdb.browse.folder_visits import FolderVisits
from cbirdb.cli.main import main
from cbirdb.parquet import exporting, merging, writing
from cbirdb.store.database import Database


@contextmanager
def opened(path=":memory:"):
    with cbirdb.connect(path) as con:
        yield cbirdb.Collection(con)


def rows(images, sql):
    return images.con.execute(sql).fetchall()


def contents(images):
    tables = [table for table in Database(images.con).tables() if table != "cbir_state"]
    digest = "SELECT count(*), sum(hash(t::VARCHAR)) FROM {} t"
    return {table: rows(images, digest.format(table)) for table in [*tables, "cbir_metadata"]}


def everything_in(folder):
    """The files' bytes, and their values too, which compression hides."""
    found = b""
    for file in filter(lambda path: path.is_file(), folder.rglob("*")):
        found += str(file.relative_to(folder)).encode() + file.read_bytes()
        if file.suffix == ".parquet":
            for column in pq.read_table(file).columns:
                found += b"".join(bytes(b) for chunk in column.chunks for b in chunk.buffers() if b)
    return found


def add_slide(images, file, vectors):
    with pytest.importorskip("h5py").File(file, "w") as slide:
        slide["features"], slide["coords"] = vectors, np.arange(2 * len(vectors)).reshape(-1, 2)
    images.add_vectors(file, "model", tile_size=1)


def forge(folder, table, query):
    """Rewrite a table's only file from its rows, `t`, and make the manifest agree."""
    [file] = folder.glob(f"*/{table}/*.parquet")
    with duckdb.connect() as con:
        con.register("t", pq.read_table(file))
        pq.write_table(con.sql(query).to_arrow_table(), file)
    manifest = json.loads((folder / "manifest.json").read_text())
    manifest["tables"][table] = [[file.stat().st_size]]
    (folder / "manifest.json").write_text(json.dumps(manifest))


@pytest.fixture(scope="module")
def folder(lesions, tmp_path_factory):
    path = tmp_path_factory.mktemp("export") / "it's [all]=here"
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(writing, "PART_IMAGES", 300)
        lesions.export(path, shards=2)
    return path


@pytest.fixture(scope="module")
def ward(draw, tmp_path_factory):
    """A small trained collection in which everything private is spelled SECRET."""
    root = tmp_path_factory.mktemp("ward")
    table = draw(root / "SECRETFOLDER", 72, seed=5).to_pylist()
    for number, row in enumerate(table):
        name = f"SECRETFILE{number}.png"
        (root / "SECRETFOLDER" / row["image"]).rename(root / "SECRETFOLDER" / name)
        row |= {"image": name, "file": f"D:\\{name}", "name": f"SECRETNAME{number}", "shown": number < 48}
        if number >= 48:
            row |= {"patient": f"SECRETPATIENT{number // 6}", "dx": "SECRETDISEASE"}
    (root / "SECRETFOLDER" / "SECRETBROKEN.png").write_bytes(b"no image")
    table.append(table[0] | {"image": "SECRETUNMATCHED.png"})
    pq.write_table(pa.Table.from_pylist(table), root / "SECRETTABLE.parquet")
    with opened(root / "ward.duckdb") as images:
        images.ingest(
            root / "SECRETFOLDER",
            metadata=root / "SECRETTABLE.parquet",
            key="image",
            label="dx",
            case="patient",
        )
        images.train(where="shown AND name LIKE 'SECRETNAME%'", name="of_shown")
        images.train(name="of_all")
        images.con.execute("CREATE TABLE cbir_mine AS SELECT 'SECRETOWN' AS note")
    with cbirdb.connect(root / "ward.duckdb", read_only=True) as con:
        yield cbirdb.Collection(con)


@pytest.fixture
def small(draw, tmp_path):
    """Makes a collection in memory of some drawn images."""

    def make(name, count, seed, **columns):
        images = cbirdb.Collection(cbirdb.connect())
        table = draw(tmp_path / name, count, seed).rename_columns(columns)
        images.ingest(
            tmp_path / name, metadata=table, key="image", label=columns.get("dx", "dx"), case="patient"
        )
        return images

    return make


def test_a_folder_gives_the_databases_results_by_its_index(lesions, folder, pruning):
    with opened(folder) as images:
        for options in {}, {"metric": "mixed", "per_case": 1}, {"where": "age > 40", "more_like": [7]}:
            found, expected = images.search(49, **options), lesions.search(49, **options)
            assert found.to_arrow().equals(expected.to_arrow())
            assert found.thumbnails() == expected.thumbnails()
            assert found.stats.compared < found.stats.candidates
        assert images.info() == lesions.info()
        assert rows(images, "FROM cbir_search(3)") == rows(lesions, "FROM cbir_search(3)")
    assert list(folder.with_name(f"{folder.name}.cbir-cache").rglob("*.vectors"))


def test_a_folder_is_searched_where_its_cache_cannot_be_written(ward, tmp_path):
    ward.export(tmp_path / "out")
    (tmp_path / "out.cbir-cache").write_text("in the way")
    with opened(tmp_path / "out") as images:
        assert images.search(1, metric="of_all").ids == ward.search(1, metric="of_all").ids


def test_pivot_rows_are_clustered_so_that_statistics_skip_row_groups(empty, tmp_path):
    count = writing.PART_IMAGES
    points = np.random.default_rng(0).normal(size=(count, 4)).astype(np.float32)
    add_slide(empty, tmp_path / "slide.h5", points)
    empty.export(tmp_path / "out")
    [file] = (tmp_path / "out").glob("*/cbir_term_model_cosine/*.parquet")
    pivots, about = [f"pivot_{n}" for n in (1, 2, 3, 4)], pq.read_metadata(file)
    groups = [about.row_group(n) for n in range(about.num_row_groups)]
    stats = [[group.column(group.num_columns - 4 + n).statistics for n in range(4)] for group in groups]
    low, high = (np.array([[getattr(s, end) for s in group] for group in stats]) for end in ("min", "max"))
    table = pq.read_table(file)
    queries = np.stack([table[name].to_numpy() for name in pivots], axis=1)
    assert np.array_equal(queries, np.stack(table["distances"].to_numpy())[:, :4])
    near = queries[::100, None]
    read = ((low <= near + 0.02) & (high >= near - 0.02)).all(axis=2)
    assert len(groups) == 16
    assert read.mean() < 0.2


def test_import_restores_equal_contents_and_ids(lesions, folder, tmp_path):
    with opened(tmp_path / "back.duckdb") as images:
        assert images.import_folder(folder).added == 900
        assert contents(images) == contents(lesions)
        assert images.check().findings == []
        again = images.import_folder(folder)
        assert (again.added, again.known) == (0, 900)


def test_a_whole_export_keeps_trainings_but_not_the_users_tables(ward, tmp_path):
    ward.export(tmp_path / "out")
    assert b"SECRETOWN" not in everything_in(tmp_path / "out")
    with opened() as images:
        images.import_folder(tmp_path / "out")
        assert contents(images) == {name: t for name, t in contents(ward).items() if name != "cbir_mine"}


@pytest.mark.slow
def test_nothing_of_what_is_left_out_remains(ward, tmp_path):
    out = tmp_path / "out"
    ward.export(out)
    with opened(out) as images:
        images.search(1)
    hidden = rows(ward, "SELECT content_hash, vector FROM cbir_items JOIN cbir_feature_color USING (cbir_id) "
                  "JOIN cbir_metadata USING (cbir_id) WHERE NOT shown")  # fmt: skip
    traces = [b"SECRET", *(digest.encode() for digest, _ in hidden), *ward.thumbnails([*range(1, 73)])]
    traces += [np.float32(vector).tobytes() for _, vector in hidden]
    whole = everything_in(out)
    assert all(trace in whole for trace in traces)

    columns = ["dx", "patient", "age", "image", "file"]
    report = ward.export(out, where="shown", columns=columns, paths=False, thumbnails=False)
    shared = everything_in(tmp_path)
    assert not any(trace in shared for trace in traces)
    assert "of_all" in str(report) and "column file names the files" in str(report)
    with opened(out) as images:
        facts = "SELECT cbir_id, patient, age, dx FROM cbir_metadata"
        assert rows(images, "FROM cbir_metadata ORDER BY 1") == rows(ward, f"{facts} WHERE shown ORDER BY 1")
        owners = rows(images, "SELECT DISTINCT owner FROM cbir_arrays")
        assert all("of_shown" in owner for (owner,) in owners)
        assert images.info()["metrics"] == ["histograms", "of_shown"]
        first = rows(images, "SELECT min(cbir_id) FROM cbir_items")[0][0]
        for metric in "histograms", "of_shown":
            assert (
                images.search(first, metric=metric).ids
                == ward.search(first, metric=metric, where="shown").ids
            )
        assert len(images.duplicates().rows) == 0
    with opened() as images:
        images.import_folder(out)
        assert images.check().findings == []
        assert images.info()["labelled"] == 48


def test_leaving_out_the_label_takes_the_labels_and_what_learned_them(ward, tmp_path):
    ward.export(tmp_path / "out", columns=["age"])
    assert b"SECRETDISEASE" not in everything_in(tmp_path / "out")
    with opened(tmp_path / "out") as images:
        assert (images.info()["metrics"], images.info()["labelled"]) == (["histograms"], 0)
        assert rows(images, "FROM cbir_arrays") == []


def test_a_selection_has_pivots_of_its_own(lesions, tmp_path):
    lesions.export(tmp_path / "out", where="cbir_id % 2 = 0")
    with opened(tmp_path / "out") as images:
        assert rows(images, "SELECT max(id % 2) FROM (SELECT unnest(pivot_ids) id FROM cbir_pivots)") == [
            (0,)
        ]


def test_imported_slides_lose_their_names_and_stay_cases(empty, tmp_path):
    add_slide(empty, tmp_path / "SECRET1.h5", np.eye(6)[:3])
    add_slide(empty, tmp_path / "SECRET2.h5", np.eye(6)[3:])
    empty.export(tmp_path / "out", paths=False)
    assert b"SECRET" not in everything_in(tmp_path / "out")
    with opened(tmp_path / "out") as images:
        assert images.search(1).ids == empty.search(1).ids
        assert len(images.search(1)) == 3


def test_parts_of_a_slide_are_shared_without_its_overview_and_merge_again(empty, tmp_path):
    pytest.importorskip("openslide")
    slide = drawn_slide(tmp_path / "SECRET.tif", ["ppbb", "ppbb"])
    regions = feature("tumour", [ring(0, 0, 2, 2)]), feature("SECRETSTROMA", [ring(2, 0, 4, 2)])
    empty.ingest(slide, tile_size=64, mpp=0.5, annotations=write(tmp_path / "SECRET.geojson", *regions))
    empty.add_metadata(pa.table({"slide": ["SECRET"], "grade": [3]}), key="slide", case="slide")
    [(overview,)] = rows(empty, "SELECT overview FROM cbir_slides")
    empty.export(tmp_path / "left", where="annotation = 'tumour'", paths=False)
    empty.export(tmp_path / "whole")
    left = everything_in(tmp_path / "left")
    assert b"SECRET" not in left and overview not in left
    with opened() as images:
        images.import_folder(tmp_path / "left")
        assert rows(images, "SELECT count(*), count(DISTINCT cbir_case) FROM cbir_cases") == [(4, 1)]
        assert images.import_folder(tmp_path / "whole").added == 4
        tiles = (
            "SELECT x, y, label, grade FROM cbir_tiles NATURAL JOIN cbir_labels NATURAL JOIN cbir_metadata"
        )
        assert sorted(rows(images, tiles)) == sorted(rows(empty, tiles))
        assert images.check().findings == []


@pytest.mark.slow
def test_skin_lesions_keep_their_masks_and_texture(empty, tmp_path):
    ingest_lesions(empty, tmp_path, draw_lesions(tmp_path, 6))
    empty.export(tmp_path / "out", paths=False)
    with opened(tmp_path / "out") as folder, opened() as restored:
        restored.import_folder(tmp_path / "out")
        for sql in "FROM cbir_texture WHERE cbir_id = 2 ORDER BY name", "FROM cbir_masks ORDER BY 1":
            assert rows(folder, sql) == rows(restored, sql) == rows(empty, sql) != []
        assert restored.check().findings == []


def test_merging_adds_only_new_images_with_their_metadata(small, draw, tmp_path):
    ours, theirs = small("a", 12, 1), small("b", 18, 2, dx="diagnosis")
    theirs.ingest(tmp_path / "a")
    ours.remove("path LIKE '%s1-0003.png'")
    before = rows(ours, "SELECT cbir_id, image, patient, age, dx FROM cbir_metadata ORDER BY 1")
    theirs.export(tmp_path / "out")
    report = ours.import_folder(tmp_path / "out")
    assert (report.added, report.known, report.removed) == (18, 11, 1)
    after = rows(ours, "SELECT cbir_id, image, patient, age, dx FROM cbir_metadata ORDER BY 1")
    assert after[:11] == before
    assert after[11:] == [
        (13 + n, *row.values()) for n, row in enumerate(draw(tmp_path / "c", 18, 2).to_pylist())
    ]
    assert ours.check().findings == []
    query, others = tmp_path / "b" / "s2-0004.png", "path NOT LIKE '%s1-0003.png'"
    assert ours.search(query, 29).paths == theirs.search(query, 29, where=others).paths


def test_a_refused_or_interrupted_merge_changes_nothing(small, tmp_path, monkeypatch):
    ours, theirs = small("a", 6, 1), small("b", 6, 2)
    theirs.export(tmp_path / "out")
    before = contents(ours)
    monkeypatch.setattr(merging, "derive", lambda *_: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        ours.import_folder(tmp_path / "out")
    forge(tmp_path / "out", "cbir_features", "SELECT * REPLACE ('other' AS fingerprint) FROM t")
    with pytest.raises(CbirError, match="computed in another way"):
        ours.import_folder(tmp_path / "out")
    assert contents(ours) == before


def test_a_folder_is_data_and_never_sql(ward, tmp_path):
    out, injected = tmp_path / "out", "1; DROP TABLE x"
    ward.export(out)
    spying = "SELECT * REPLACE ('EXISTS (FROM read_text(''notes.txt''))' AS condition) FROM t"
    forge(out, "cbir_trainings", spying)
    with opened(out) as images:
        assert "read_text" not in str(rows(images, "FROM cbir_trainings"))
    for table, change in (
        ("cbir_features", "'../' || name AS name"),
        ("cbir_settings", f"""replace(value, '"number": 1', '"number": "{injected}"') AS value"""),
    ):
        copy = shutil.copytree(out, tmp_path / table)
        forge(copy, table, f"SELECT * REPLACE ({change}) FROM t")
        with pytest.raises(CbirError, match="not a collection's"):
            cbirdb.connect(copy)
    next(out.glob("*/cbir_thumbnails/*")).write_bytes(b"cut short")
    with pytest.raises(CbirError, match=r"cbir_thumbnails.* has another size"):
        cbirdb.connect(out)
    manifest = json.loads((out / "manifest.json").read_text())
    (out / "manifest.json").write_text(json.dumps(manifest | {"generation": "../elsewhere"}))
    with pytest.raises(CbirError, match=r"manifest\.json is not valid"):
        cbirdb.connect(out)


def test_an_export_replaces_only_an_export_and_only_once_it_is_whole(small, tmp_path, monkeypatch):
    images, out = small("a", 12, 1), tmp_path / "out"
    with pytest.raises(CbirError, match="is not an export"):
        images.export(tmp_path / "a")
    images.export(out)
    (out / "notes.txt").write_text("mine")
    before = sorted(out.rglob("*"))
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(exporting, "synced", lambda _: 1 / 0)
        images.export(out, where="cbir_id < 5")
    assert sorted(out.rglob("*")) == before
    with opened(out) as reader, closing(FolderVisits(out)) as visits:
        found = reader.search(1).ids
        with visits.visit() as visit:
            assert visit.catalog.summary["images"] == 12
        images.export(out, where="cbir_id < 5")
        assert reader.search(1).ids == found
        with pytest.raises(CbirError, match="has been replaced"):
            reader.thumbnails([1])
        with visits.visit() as visit:
            assert visit.catalog.summary["images"] == 4
    assert (out / "notes.txt").read_text() == "mine"
    assert len(list(out.glob("cbir-export-*"))) == 1


@pytest.mark.slow
def test_commands_read_a_folder_and_refuse_to_write_it(ward, tmp_path, capsys):
    out, database = str(tmp_path / "out"), str(Database(ward.con).path)
    assert main(["export", database, out]) == 0
    capsys.readouterr()
    for command, *rest in (
        ["search", "5"],
        ["sql", "FROM cbir_explain(5)"],
        ["info"],
        ["metric"],
        ["evaluate", "--metric", "histograms"],
        ["audit"],
        ["duplicates"],
    ):
        printed = []
        for place in database, out:
            assert main([command, place, *rest, "--format", "csv"]) == 0
            printed.append(capsys.readouterr().out)
        assert printed[0] == printed[1]
    assert main(["export", out, out, "--no-paths", "--columns", "dx,age"]) == 0
    assert main(["import", str(tmp_path / "new.duckdb"), out]) == 0
    for command, *rest in (
        ["train"],
        ["ingest", str(tmp_path)],
        ["sql", "DELETE FROM cbir_metrics"],
        ["check"],
    ):
        assert main([command, out, *rest]) == 1
        assert "an export cannot be changed" in capsys.readouterr().err


@pytest.mark.slow
def test_another_process_reads_the_folder_while_the_database_is_written(changing, draw, tmp_path):
    changing.export(tmp_path / "out")
    expected = changing.search(1).ids
    draw(tmp_path / "more", 6, 9)
    program = "import cbirdb, sys; print(cbirdb.Collection(cbirdb.connect(sys.argv[1])).search(1).ids)"
    with subprocess.Popen(
        [sys.executable, "-c", program, tmp_path / "out"], stdout=subprocess.PIPE
    ) as reader:
        changing.ingest(tmp_path / "more")
        assert json.loads(reader.stdout.read()) == expected

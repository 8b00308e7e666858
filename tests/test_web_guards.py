"""The server holds patients' pictures: each of its defaults."""

import csv
import io
import json
import signal
import socket
import tempfile
from pathlib import Path
from urllib.parse import urlsplit
from urllib.request import ProxyHandler, build_opener

import duckdb
import numpy as np
import pyarrow as pa
import pytest
from PIL import Image
from test_cli_support import build_clinic, run, start
from web_support import HERE, client_of, search

import cbirdb
from cbirdb.browse.visits import Visits
from cbirdb.web import forms
from cbirdb.web.access import Access

TOKEN = "a-token-of-some-length"
NOTES = ["=1+1", "<b>bold</b>", "@SUM(A1)", 'say "hi",\nthen go']
PATHS = "/", "/static/index.html", "/api/collection", "/api/images/1/thumbnail", "/api/openapi.json"


@pytest.fixture(scope="module")
def database(tmp_path_factory):
    folder = tmp_path_factory.mktemp("guarded") / "ward seven"
    folder.mkdir()
    database = build_clinic(folder)
    notes = pa.table({"image": [f"img{n:02}" for n in range(4, 8)], "=note": NOTES})
    with cbirdb.connect(database) as con:
        cbirdb.Collection(con).add_metadata(notes, key="image")
    (folder / "photos" / "img01.png").unlink()
    return database


@pytest.fixture(scope="module")
def client(database):
    with client_of(database) as client:
        yield client


def refusal(answer, status=400):
    assert answer.status_code == status, answer.text
    return answer.json()["error"]


def test_the_command_listens_on_loopback_logs_no_token_and_stops_at_ctrl_c(database):
    hear_ctrl_c = {"preexec_fn": lambda: signal.signal(signal.SIGINT, signal.default_int_handler)}
    with start("serve", database, "--port", 0, "--no-browser", "--token", TOKEN, **hear_ctrl_c) as server:
        try:
            link = urlsplit(server.stdout.readline().strip())
            assert (link.hostname, link.query) == ("127.0.0.1", f"token={TOKEN}")
            opener = build_opener(ProxyHandler({}))
            opener.addheaders = [("Authorization", f"Bearer {TOKEN}")]
            assert opener.open(link.geturl()).url == f"http://{link.netloc}/"
            assert json.load(opener.open(f"http://{link.netloc}/api/collection"))["images"] == 24
            if (sockets := Path("/proc/net/tcp")).exists():
                assert f"0100007F:{link.port:04X} 00000000:0000 0A" in sockets.read_text()
            server.send_signal(signal.SIGINT)
            out, err = server.communicate(timeout=30)
        finally:
            server.kill()
    assert out == "" and TOKEN not in err and "Traceback" not in err and server.returncode == 130


def test_a_busy_port_a_missing_database_and_a_weak_token_each_get_a_sentence(database, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = ["--port", taken.getsockname()[1], "--no-browser"]
        assert "Choose another --port" in run("serve", database, *port).err
        assert "there is no database" in run("serve", tmp_path / "none.duckdb", *port).err
        assert "too weak" in run("serve", database, "--token", "", *port).err


@pytest.mark.parametrize(
    "headers",
    [
        {"Host": "other.example:8765"},
        {"Host": "localhost.other.example"},
        {"Origin": "http://other.example"},
        {"Origin": "http://127.0.0.1:9999"},
        {"Origin": "null"},
        {"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "image"},
        {"Sec-Fetch-Site": "same-site", "Sec-Fetch-Dest": "iframe"},
    ],
)
def test_a_foreign_host_origin_or_page_is_refused(client, headers):
    for path in PATHS:
        refusal(client.get(path, headers=headers), 403)
    refusal(client.post("/api/search", headers=headers), 403)


def test_its_own_names_and_links_to_the_page_are_answered(client):
    for host in "localhost:8765", "[::1]:8765", "127.0.0.1":
        own = {"Host": host, "Origin": f"http://{host}", "Sec-Fetch-Site": "same-origin"}
        assert client.get("/api/collection", headers=own).status_code == 200
    link = {"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "document"}
    assert client.get("/", headers=link).status_code == 200
    refusal(client.get("/api/images/1/picture", headers=link), 403)


def test_any_address_but_loopback_gets_a_token_of_its_own():
    tokens = [Access.at(host).token for host in ("0.0.0.0", "::", "", "192.0.2.7", "ward.example")]
    assert len(set(tokens)) == 5 and min(map(len, tokens)) >= 32
    assert [Access.at(host).token for host in ("127.0.0.1", "::1", "localhost")] == [None] * 3
    assert TOKEN not in repr(Access.at(token=TOKEN))


def test_the_token_opens_everything_and_nothing_opens_without_it(database):
    access = Access.at("0.0.0.0")  # only the settings: nothing listens
    with client_of(database, access, "http://ward.example:8765") as client:
        for path in PATHS:
            refusal(client.get(path), 401)
            refusal(client.get(f"{path}?token=é", headers={"Authorization": f"Bearer {TOKEN}"}), 401)
            assert client.get(path, headers={"Authorization": f"Bearer {access.token}"}).status_code == 200
        welcome = client.get(f"/?id=3&token={access.token}")
        assert (welcome.status_code, welcome.headers["location"]) == (303, "/?id=3")
        assert {"httponly", "samesite=strict"} <= set(welcome.headers["set-cookie"].lower().split("; "))
        assert client.get("/api/collection").status_code == 200
        refusal(client.get("/api/collection", headers={"Origin": "http://other.example"}), 403)


def test_the_database_is_open_read_only(database):
    visits = Visits(database)
    with visits.visit() as (images, _), pytest.raises(duckdb.Error, match="read-only"):
        images.con.execute("DELETE FROM cbir_labels")
    visits.close()


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ({"where": "true"}, "where cannot be used"),
        ({"cbir_id": "photos/img00.png"}, "cbir_id cannot be used"),
        ({"cbir_id": None}, "one image"),
        ({"filters": [{"column": "age > 0 OR age", "min": 1}]}, "no column"),
        ({"filters": [{"column": "path", "values": ["/"]}]}, "no column"),
        ({"filters": [{"column": "age", "min": "1 OR true"}]}, "give a number"),
        ({"filters": [{"column": "age", "max": "nan"}]}, "give a number"),
        ({"filters": [{"column": "age", "mni": 3}]}, "mni cannot be used"),
        ({"filters": [{"column": "dx", "min": 1}]}, "holds text"),
        ({"metric": "none'"}, "no metric"),
        ({"k": 501}, "k cannot be used"),
        ({"k": 0}, "k cannot be used"),
        ({"more_like": [999]}, "no image with cbir_id 999"),
        ({"box": [0, 0, 900, 900]}, "not inside"),
        ({"by_diagnosis": True}, "cbirdb train"),
    ],
)
def test_a_search_takes_no_sql_no_path_and_no_excess(client, options, said):
    assert said in refusal(search(client, **{"cbir_id": 1} | options))


def test_a_filter_s_value_is_only_ever_a_value(client):
    assert (
        search(client, cbir_id=1, filters=[{"column": "dx", "values": ["x') OR ('a'='a"]}]).json()["results"]
        == []
    )


def test_a_form_takes_pictures_as_bytes_only(client, database):
    for parts, said in (
        ({"image": (None, str(database.with_name("new.jpg")))}, "as files"),
        ({"image": ("notes.txt", b"no picture")}, "cannot search by this image"),
        ({"options": (None, '{"cbir_id": 1}'), "mask": ("m.png", b"no mask")}, "mask cannot be used"),
        ({"options": (None, "{")}, "options cannot be used"),
    ):
        assert said in refusal(client.post("/api/search", files=parts))
    refusal(client.post("/api/search", json={"cbir_id": 1}), 415)
    refusal(client.get("/static/%2e%2e/app.py"), 404)


@pytest.mark.parametrize("query", ["per_page=501", "per_page=0", "page=0", f"page={10**30}"])
def test_pages_are_bounded(client, query):
    assert "page cannot be used" in refusal(client.get(f"/api/images?{query}"))


def test_no_answer_names_a_folder_even_when_a_file_has_gone(client):
    answers = [client.get(f"/api/{path}") for path in ("collection", "images", "images/2")]
    answers += [search(client, path, cbir_id=1) for path in ("/api/search", "/api/search.csv")]
    answers.append(search(client, cbir_id=2, box=[0, 0, 20, 20]))
    assert "img01.png cannot be read" in refusal(answers[-1])
    assert [answer.url for answer in answers if "seven" in answer.text or "photos" in answer.text] == []
    assert answers[2].json()["width"] is None
    assert client.get("/api/images/2/picture").content == client.get("/api/images/2/thumbnail").content


@pytest.mark.parametrize("chunked", [False, True])
def test_an_upload_past_the_limit_is_refused(client, monkeypatch, chunked):
    monkeypatch.setattr(forms, "MAX_UPLOAD_BYTES", 5000)
    form = client.build_request("POST", "/", files={"image": bytes(5000)})
    body, kind = form.read(), {"Content-Type": form.headers["content-type"]}
    answer = client.post("/api/preview", content=iter([body]) if chunked else body, headers=kind)
    assert ("content-length" in answer.request.headers) != chunked
    assert "past the limit" in refusal(answer, 413)


def test_a_large_upload_never_reaches_the_disk(client, tmp_path, monkeypatch):
    noise = np.random.default_rng(0).integers(0, 256, (900, 900, 3), np.uint8)
    Image.fromarray(noise).save(photo := tmp_path / "large.bmp")
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "no such folder"))
    assert photo.stat().st_size > 2 * 2**20 and len(search(client, image=photo).json()["results"]) == 10


def test_metadata_stays_text(client):
    options = {"cbir_id": 24, "filters": [{"column": "=note", "values": NOTES}]}
    found = search(client, **options)
    assert found.headers["content-type"] == "application/json"
    assert {row["metadata"]["=note"] for row in found.json()["results"]} == set(NOTES)
    sheet = search(client, "/api/search.csv", **options).content.decode("utf-8-sig")
    cells = {row["'=note"] for row in csv.DictReader(io.StringIO(sheet))}
    assert cells == {"'=1+1", NOTES[1], "'@SUM(A1)", NOTES[3]}


def test_every_answer_carries_the_safe_headers_and_no_page_loads_from_elsewhere(client):
    answers = [*map(client.get, (*PATHS, "/none")), client.get(HERE, headers={"Origin": "null"})]
    for headers in (answer.headers for answer in answers):
        assert {"default-src 'self'", "frame-ancestors 'none'"} <= set(
            headers["content-security-policy"].split("; ")
        )
        assert (headers["cache-control"], headers["x-content-type-options"]) == ("no-store", "nosniff")
        assert headers["cross-origin-resource-policy"] == "same-origin"
    assert client.get("/docs").status_code == client.get("/redoc").status_code == 404

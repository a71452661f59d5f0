"""URLs other than S3's, which tests/cluster has."""

import threading
import zipfile
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

import hop

TEXT = b"".join(b"line %d\n" % n for n in range(30_000))


@pytest.fixture
def server():
    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            part = "ranges" in self.path and self.headers["Range"]
            first, last = (
                map(int, part.removeprefix("bytes=").split("-")) if part else (0, len(TEXT))
            )
            self.send_response(404 if "missing" in self.path else 206 if part else 200)
            self.send_header("Content-Length", str(len(body := TEXT[first : last + 1])))
            self.end_headers()
            self.wfile.write(body * (self.command == "GET"))

        do_HEAD = do_GET

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield f"127.0.0.1:{server.server_port}"
        server.shutdown()


def test_a_signed_url_is_read_in_ranges_and_named_without_its_secrets(server):
    url = f"http://me:hunter2@{server}/ranges.txt?signature=hunter2"
    table = hop.read_text(url, file_column="file").run(page_size=50_000).table
    assert table["line"].to_list() == TEXT.decode().splitlines()
    assert set(table["file"]) == {f"http://{server}/ranges.txt"}


@pytest.mark.parametrize(
    ("url", "message"),
    [
        ("http://me:hunter2@{}/missing.txt?signature=hunter2", "nothing is at"),
        ("http://{}/whole.txt?signature=hunter2", "cannot send part of it"),
        ("nope://me:hunter2@{}/x", "cannot use nope://"),
    ],
)
def test_errors_keep_secrets(server, url, message):
    with pytest.raises(hop.HopError, match=message) as caught:
        hop.read_text(url.format(server)).run(page_size=50_000)
    assert "hunter2" not in str(caught.value)


def test_a_plan_is_shown_without_secrets():
    shown = repr(hop.sql("SELECT 'why?a=b' FROM 'https://me:hunter2@host/x.csv?key=hunter2'"))
    assert "SELECT 'why?a=b' FROM 'https://host/x.csv'" in shown


def test_a_chained_url(tmp_path):
    with zipfile.ZipFile(tmp_path / "all.zip", "w") as archive:
        for name in ("a/x.csv", "a/y.csv", "b.csv"):
            archive.writestr(name, "n\n1\n2\n")
    for inner, total in {"a/*.csv": 6, "a/": 6, "b.csv": 3, "**": 9}.items():
        rows = hop.read_csv(f"zip://{inner}::{tmp_path}/all.zip")
        assert rows.agg(total=hop.sum("n")).run().rows() == [(total,)]


def test_a_store_with_real_folders(save, tmp_path):
    save("a\nb\n", "in/deep/x.txt")
    lines, out = hop.read_text(f"local://{tmp_path}/in"), f"local://{tmp_path}/out"
    for _ in range(2):
        lines.sort("line").write(out, overwrite=True, checkpoint=f"local://{tmp_path}/saved")
    assert sorted(path.name for path in (tmp_path / "out").iterdir()) == [
        "_SUCCESS",
        "part-00000.txt",
    ]
    assert hop.read_text(out).run().rows() == [("a",), ("b",)]


def test_a_file_url_is_a_path(save, tmp_path):
    hop.read_text(f"file://{save('a')}").write(f"file://{tmp_path}/out")
    assert (tmp_path / "out/part-00000.txt").read_text() == "a\n"

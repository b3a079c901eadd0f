"""Downloads, against servers on the loopback address."""

import hashlib
import io
import os
import shutil
import subprocess
import sys
import threading
import time
import zipfile
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

import harness
from harness.data.cards import Card, Download
from harness.data.download import download
from harness.data.locations import Location
from tests.helpers import write_classes

KAGGLE_TEST_PORT = 7777


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        server = self.server
        server.requests.append((self.path, self.headers.get("Range")))
        if self.path in server.broken:
            return self.send_error(404)
        start = int((self.headers.get("Range") or "=0").partition("=")[2].rstrip("-"))
        content = server.content[start:]
        self.send_response(200)
        self.send_header("Content-Length", str(len(content)))
        self.send_header("Accept-Ranges", "bytes")
        self.end_headers()
        if server.stall:
            self.wfile.write(content[: len(content) * 3 // 4])
            return server.released.wait(30)
        return self.wfile.write(content)

    def do_POST(self):
        self.rfile.read(int(self.headers["Content-Length"]))
        if self.path.endswith("GetDataset"):
            self.send_response(200)
            self.send_header("Content-Type", "application/json")
            self.end_headers()
            self.wfile.write(b'{"currentVersionNumber": 1}')
        else:
            self.send_response(302)
            self.send_header("Location", "/archive.zip")
            self.end_headers()

    def log_message(self, *_):
        pass


@contextmanager
def serving(content, port=0):
    with ThreadingHTTPServer(("127.0.0.1", port), Handler) as server:
        server.content, server.requests, server.broken = content, [], set()
        server.stall, server.released = False, threading.Event()
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.released.set()
            server.shutdown()


@pytest.fixture(scope="module")
def archive(tmp_path_factory):
    folder, content = (
        write_classes(tmp_path_factory.mktemp("zip"), 12, ["COVID19", "NORMAL"]),
        io.BytesIO(),
    )
    with zipfile.ZipFile(content, "w") as zipped:
        for path in folder.rglob("*.png"):
            zipped.write(path, f"train/{path.relative_to(folder)}")
        zipped.writestr("padding.bin", bytes(100_000))
    return content.getvalue()


@pytest.fixture
def kaggle(tmp_path):
    """The variables that send kagglehub to its test address."""
    (tmp_path / "token").touch()
    return {
        "KAGGLE_API_ENVIRONMENT": "TEST",
        "KAGGLE_CONFIG_DIR": tmp_path / "none",
        "KAGGLE_API_TOKEN": tmp_path / "token",
        "HARNESS_DATA": tmp_path / "data",
    }


def test_run_downloads_absent_data_and_says_how_it_differs(cli, kaggle, archive):
    with serving(archive, KAGGLE_TEST_PORT):
        printed = cli("run --method majority --dataset cxr-tb", env=kaggle)
    assert "Size: about 2 GB. Licence: unconfirmed." in printed.stderr
    assert "24 of 7,135 images" in " ".join(printed.stdout.split())
    assert "no tuberculosis" in cli("data get cxr-tb", env=kaggle).stderr


def test_a_killed_download_leaves_no_data_folder_and_resumes(cli, kaggle, archive):
    with serving(archive, KAGGLE_TEST_PORT) as server:
        server.stall = True
        with cli.start("data get cxr-tb", env=kaggle) as process:
            while not server.requests:
                assert process.poll() is None, process.communicate()
                time.sleep(0.02)
            process.kill()
        assert not (cli.folder / "data" / "cxr-tb").exists()
        # In test mode kagglehub logs the whole response before it writes, so its half is put there.
        (folder,) = cli.folder.glob("data/.cxr-tb.partial/*/datasets/jtiptj/*")
        (folder / "1.archive").write_bytes(archive[: len(archive) // 2])
        server.stall = False
        assert "24 images" in cli("data get cxr-tb", env=kaggle).stderr
    assert server.requests[-1][1] == f"bytes={len(archive) // 2}-"
    assert not list((cli.folder / "data").glob(".*.partial"))


def test_data_that_cannot_be_had_gets_the_steps_to_obtain_it(cli, kaggle):
    with serving(b"", KAGGLE_TEST_PORT) as server:
        server.broken = {"/archive.zip"}
        for line in ("run --method majority --dataset cxr-tb", "data split cxr-tb"):
            error = cli(line, code=2, env=kaggle).stderr
            assert "https://www.kaggle.com/datasets/jtiptj/" in error
            assert str(cli.folder / "data" / "cxr-tb") in error


def test_finished_parts_are_not_fetched_again(tmp_path, archive):
    with serving(archive) as server:
        urls = [
            f"http://127.0.0.1:{server.server_port}/{name}" for name in ("images.zip", "list.txt")
        ]
        source = Location(
            "set", tmp_path / "set", Card(title="", downloads=[Download(url=url) for url in urls])
        )
        server.broken = {"/list.txt"}
        with pytest.raises(harness.InputError, match="Cannot download 'set': 404"):
            download(source, print)
        assert not source.is_present()
        server.broken = set()
        download(source, print)
    assert [path for path, _ in server.requests] == ["/images.zip", "/list.txt", "/list.txt"]
    assert {path.name for path in source.root.iterdir()} == {"train", "padding.bin", "list.txt"}


@pytest.mark.parametrize("name", ["images.zip", "list.txt"])
def test_a_download_that_is_not_the_pinned_one_is_refused(tmp_path, archive, name):
    right = {"sha256": hashlib.sha256(archive).hexdigest(), "bytes": len(archive)}
    with serving(archive) as server:

        def fetch(**pin):
            item = Download(url=f"http://127.0.0.1:{server.server_port}/{name}", **pin)
            download(Location("set", tmp_path / "set", Card(title="", downloads=[item])), print)

        for pin, cause in (({"sha256": "0" * 64}, "SHA256"), ({"bytes": 5}, "known release has 5")):
            with pytest.raises(harness.InputError, match=cause):
                fetch(**pin)
            assert not (tmp_path / "set").exists()
        fetch(**right)
    assert (tmp_path / "set").is_dir()


def test_a_folder_that_holds_anything_is_never_written_to(tmp_path):
    folder = write_classes(tmp_path / "cxr-tb", 1, ["NORMAL"])
    before = shutil.copytree(folder, tmp_path / "before")
    harness.get_data("cxr-tb", tmp_path)
    assert [p.name for p in folder.rglob("*")] == [p.name for p in before.rglob("*")]


def test_a_mirrors_endless_time_out_does_not_stop_a_download_of_weights(tmp_path):
    asked = []

    class Mirror(BaseHTTPRequestHandler):
        def do_HEAD(self):
            asked.append(self.path)
            self.send_error(404)

    with ThreadingHTTPServer(("127.0.0.1", 0), Mirror) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        variables = {
            "HF_ENDPOINT": f"http://127.0.0.1:{server.server_port}",
            "HF_HOME": str(tmp_path),
            "HF_HUB_ETAG_TIMEOUT": "1500000000",
        }
        code = "from harness.plugin import Weights; Weights('net', 'someone/net').locate()"
        subprocess.run(
            [sys.executable, "-c", code], env=os.environ | variables, capture_output=True
        )
        server.shutdown()
    assert "/someone/net/resolve/main/model.safetensors" in asked


def test_missing_weights_stop_that_method_alone_and_name_the_file(cli, patches):
    with serving(b"") as server:
        address = f"http://127.0.0.1:{server.server_port}"  # It refuses to be a proxy.
        offline = {
            "HARNESS_WEIGHTS": cli.folder / "weights",
            "HARNESS_CACHE": cli.folder / "cache",
            "https_proxy": address,
            "no_proxy": "",
            "HF_HUB_OFFLINE": 1,
            "HF_HUB_CACHE": cli.folder / "hub",
        }
        printed = cli(
            f"run --method sqnet,fusion,majority --dataset {patches} --budget smoke",
            code=1,
            env=offline,
        )
    rows = cli.rows()
    assert str(cli.folder / "weights" / "squeezenet1_1.pth") in rows["sqnet"]["error"]
    assert all(
        f"weights/{n}.ra_in1k.safetensors" in rows["fusion"]["error"]
        for n in ("efficientnet_b0", "mobilenetv2_100")
    )
    assert "trial" not in printed.stderr
    assert rows["majority"]["n_test"] == 24

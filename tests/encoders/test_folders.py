"""Fetching, from a stand-in for the hub on this machine."""

import contextlib
import hashlib
import http.server
import json
import threading

import pytest
from huggingface_hub import constants

from detect_jax.encoders import folders
from detect_jax.encoders.siglip import Siglip

NAME, COMMIT = "hf:team/tiny", "c" * 40


@pytest.fixture
def served(siglip_folder, tmp_path, monkeypatch):
    """The server, whose `status` may refuse and whose `asked` lists the requests."""
    contents = {path.name: path.read_bytes() for path in siglip_folder.iterdir()}
    listed = [
        {"type": "file", "path": name, "rfilename": name, "oid": "a" * 40, "size": len(content)}
        for name, content in contents.items()
    ]

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            server.asked.append(self.path)
            about = {"id": "team/tiny", "sha": COMMIT, "siblings": listed}
            index = json.dumps(listed if "/tree/" in self.path else about).encode()
            body = contents.get(self.path.rpartition("/")[2], index)
            self.send_response(server.status)
            self.send_header("Content-Length", str(len(body)))
            self.send_header("ETag", hashlib.sha256(body).hexdigest())
            self.send_header("X-Repo-Commit", COMMIT)
            self.end_headers()
            self.wfile.write(body if self.command == "GET" else b"")

        do_HEAD = do_GET

        def log_message(self, *_):
            pass

    with contextlib.closing((server := http.server.HTTPServer(("127.0.0.1", 0), Handler)).socket):
        server.asked, server.status = [], 200
        url = f"http://127.0.0.1:{server.server_port}"
        template = url + "/{repo_id}/resolve/{revision}/{filename}"
        monkeypatch.setattr(constants, "ENDPOINT", url)
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
        monkeypatch.setattr(constants, "HF_HUB_DISABLE_IMPLICIT_TOKEN", True)
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


def test_only_a_first_use_or_a_broken_download_asks_the_hub(served, siglip_folder, caplog):
    assert Siglip(NAME).scale == Siglip(siglip_folder).scale
    assert f"Downloading SigLIP from {NAME} (0 MB)" in caplog.text
    served.asked.clear()
    Siglip(NAME)
    assert not served.asked
    (folders.locate(NAME, "SigLIP") / "tokenizer.json").unlink()
    assert Siglip(NAME).texts(["a hat"]).shape == (1, 32)


@pytest.mark.parametrize("status", [401, 403, 503])
def test_a_refusal_names_the_mend_without_waiting(served, status):
    served.status = status
    with pytest.raises(folders.EncoderUnavailableError, match="hf download team/tiny --local-dir"):
        Siglip(NAME)
    assert len(served.asked) == 1


def test_offline_mode_asks_nothing(served, monkeypatch):
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    with pytest.raises(folders.EncoderUnavailableError, match="offline"):
        Siglip(NAME)
    assert not served.asked

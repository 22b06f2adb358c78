import hashlib
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread

import pytest
from lance_mmkg.errors import ModelError
from lance_mmkg.models.published import Published

HASH = hashlib.sha256(b"weights").hexdigest()


@pytest.fixture
def site(tmp_path, monkeypatch):
    monkeypatch.setenv("MMKG_MODEL_CACHE", str(tmp_path / "cache"))
    monkeypatch.delenv("MMKG_MODEL_FOLDER", raising=False)
    (tmp_path / "model.bin").write_bytes(b"weights")
    handler = partial(SimpleHTTPRequestHandler, directory=tmp_path)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        Thread(target=server.serve_forever, args=[0.01]).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def test_a_file_is_downloaded_once_and_only_if_it_has_its_hash(site, tmp_path):
    (tmp_path / "model.bin").write_bytes(b"other weights")
    model = Published(f"{site}/model.bin", HASH)
    with pytest.raises(ModelError, match=f"expected {HASH}"):
        model.path()
    (tmp_path / "model.bin").write_bytes(b"weights")
    assert model.path().read_bytes() == b"weights"
    (tmp_path / "model.bin").unlink()
    assert model.path().read_bytes() == b"weights"


def test_a_folder_stands_in_for_a_site_that_refuses(site, tmp_path, monkeypatch):
    model = Published(f"{site}/gone/model.bin", HASH)
    with pytest.raises(ModelError, match=r"gone/model\.bin .*404.*MMKG_MODEL_FOLDER"):
        model.path()
    monkeypatch.setenv("MMKG_MODEL_FOLDER", str(tmp_path))
    assert model.path() == tmp_path / "model.bin"
    with pytest.raises(ModelError, match="SHA-256"):
        model._replace(sha256="0" * 64).path()

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from lance_mmkg.errors import MissingExtraError, ModelError
from lance_mmkg.models.loading import converted, loading, once


def test_threads_that_ask_together_share_one_load():
    loads, together = [], threading.Barrier(4)

    @once
    def load(name):
        loads.append(name)
        return object()

    def ask(_):
        together.wait()
        return load("model")

    with ThreadPoolExecutor(4) as pool:
        assert len(set(pool.map(ask, range(4)))) == 1
    assert loads == ["model"]


def test_an_interrupted_conversion_is_never_used(tmp_path, monkeypatch):
    monkeypatch.setenv("MMKG_MODEL_CACHE", str(tmp_path))

    def interrupted(folder):
        (folder / "half").touch()
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        converted("org/model", "v1", interrupted)
    folder = converted("org/model", "v1", lambda folder: (folder / "whole").touch())
    assert [file.name for file in folder.iterdir()] == ["whole"]
    assert converted("org/model", "v1", interrupted) == folder


def test_a_failed_load_is_one_line_that_names_the_model():
    with pytest.raises(ModelError, match=r"^cannot load the model 'm': gone$"), loading("m"):
        raise OSError("gone\nand a page of advice")
    with pytest.raises(MissingExtraError, match="ingest"), loading("m"):
        raise ModuleNotFoundError(name="onnx")

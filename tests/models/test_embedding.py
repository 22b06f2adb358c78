import io
import json
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from lance_mmkg.errors import MediaError, ModelError
from lance_mmkg.media.payloads import payload_pictures
from lance_mmkg.media.sound import encode_wav
from lance_mmkg.models import SentenceModel, picture_model
from PIL import Image

MODEL = picture_model()
SUBJECTS = ["a cartoon rabbit", "a man with a bow tie in a car", "a bicycle"]
AWKWARD_TEXTS = [
    "",
    "  WHY did the_car\tcrash?! ",
    "caf\N{LATIN SMALL LETTER A WITH TILDE}\N{COPYRIGHT SIGN} &amp;amp; </s> <extra_id_3>",
    "東京の夜 \N{BICYCLE} Zoë",
    "a long walk through the old town at night " * 12,
]


def png(picture):
    file = io.BytesIO()
    picture.save(file, "PNG")
    return file.getvalue()


def test_int8_vectors_stay_comparable_with_open_clip(monkeypatch, rabbit, man_in_car, bikes):
    bicycle = payload_pictures(bikes.read_bytes(), 3)[-1]
    pictures = [rabbit, man_in_car, bicycle, Image.new("RGB", (64, 48))]
    texts = SUBJECTS + AWKWARD_TEXTS
    fast = MODEL.embed_texts(texts), MODEL.embed_images(pictures)
    monkeypatch.setenv("MMKG_PRECISION", "float32")
    exact = MODEL.embed_texts(texts), MODEL.embed_images(pictures)

    for ours, theirs in zip(fast, exact, strict=True):
        assert ours.dtype == np.float32
        assert np.linalg.norm(ours, axis=1) == pytest.approx(1, abs=1e-5)
        cosines = (ours * theirs).sum(axis=1)
        assert cosines[:3].min() > 0.995
        assert cosines.min() > 0.97
    assert not np.array_equal(fast[0], exact[0])
    for text_vectors in (fast[0], exact[0]):
        for picture_vectors in (fast[1], exact[1]):
            assert (text_vectors[:3] @ picture_vectors.T).argmax(axis=1).tolist() == [0, 1, 2]


def test_texts_of_every_length_stay_close_to_open_clip(monkeypatch):
    """Short ones leave out some of the padding, and those of 14 words or more do not."""
    story = "the old man and his dog walk down a long road to the sea while the sun goes down"
    texts = [" ".join(story.split()[:count]) for count in range(1, 20)]
    fast = MODEL.embed_texts(texts)
    monkeypatch.setenv("MMKG_PRECISION", "float32")
    cosines = (fast * MODEL.embed_texts(texts)).sum(axis=1)
    assert cosines.min() > 0.997
    assert cosines.mean() > 0.999


def test_every_form_of_a_picture_gives_one_vector(man_in_car, rabbit, carphone):
    forms = [man_in_car, np.asarray(man_in_car), png(man_in_car), carphone.read_bytes()]
    vectors = MODEL.embed_images([rabbit, *forms])[1:]
    np.testing.assert_allclose(
        vectors, np.tile(MODEL.embed_images([man_in_car]), (4, 1)), atol=1e-5
    )


@pytest.mark.parametrize("threads", ["0", "1", "2"])
def test_a_pictures_vector_does_not_depend_on_the_threads(monkeypatch, rabbit, man_in_car, threads):
    alone = np.concatenate([MODEL.embed_images([picture]) for picture in (rabbit, man_in_car)])
    monkeypatch.setenv("OMP_NUM_THREADS", threads)
    together = MODEL.embed_images([rabbit, man_in_car, rabbit])
    np.testing.assert_allclose(together, alone[[0, 1, 0]], atol=1e-5)


def test_a_query_picture_is_turned_upright(man_in_car):
    exif = Image.Exif()
    exif[0x0112] = 6
    file = io.BytesIO()
    man_in_car.rotate(90, expand=True).save(file, "PNG", exif=exif)
    turned, upright = MODEL.embed_images([file.getvalue(), man_in_car])
    assert turned @ upright > 0.9999


def test_threads_get_the_same_vectors():
    with ThreadPoolExecutor(3) as pool:
        together = np.concatenate(list(pool.map(lambda text: MODEL.embed_texts([text]), SUBJECTS)))
    np.testing.assert_allclose(together, MODEL.embed_texts(SUBJECTS), atol=1e-5)


@pytest.mark.parametrize("data", [b"", b"not a picture", encode_wav(np.zeros(1600))])
def test_bytes_that_hold_no_picture_are_refused(data):
    with pytest.raises(MediaError):
        MODEL.embed_images([data])


def test_nothing_gives_an_empty_matrix_and_one_text_is_not_a_list():
    assert MODEL.embed_images([]).shape == (0, 768)
    with pytest.raises(TypeError, match="list"):
        MODEL.embed_texts("a cat")


def test_a_text_query_loads_no_torch_and_turns_telemetry_off():
    script = """
import os, sys
from lance_mmkg import models
assert not {"onnxruntime", "huggingface_hub", "PIL", "httpx2"} & set(sys.modules)
assert os.environ["ORT_DISABLE_TELEMETRY"] == os.environ["HF_HUB_DISABLE_TELEMETRY"] == "1"
models.picture_model().embed_texts(["a cat"])
models.SentenceModel().embed_query("a cat")
assert not {"torch", "transformers"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", script], check=True)


def test_a_name_is_spelled_out_and_survives_pickling():
    assert (MODEL.name, MODEL.dim) == ("ViT-B-16-SigLIP2/webli", 768)
    assert picture_model(MODEL.name) == pickle.loads(pickle.dumps(MODEL)) == MODEL
    other = picture_model("ViT-B-32")
    assert (other.name, other.dim) == ("ViT-B-32/openai", 512)


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("ViT-Z", "no pretrained model 'ViT-Z'"),
        ("ViT-B-32/nonsense", "no weights 'nonsense'; it has openai"),
        ("local-dir:no/such/folder", "open_clip_config.json"),
    ],
)
def test_an_unknown_model_is_refused(name, message):
    with pytest.raises(ModelError, match=message):
        picture_model(name)


def test_a_model_in_a_folder_needs_its_weights_and_then_embeds(tmp_path, man_in_car):
    import open_clip
    from safetensors.torch import save_file

    config = {
        "embed_dim": 16,
        "vision_cfg": {"image_size": 32, "patch_size": 16, "width": 64, "layers": 1},
        "text_cfg": {"context_length": 16, "width": 16, "heads": 1, "layers": 1},
    }
    (tmp_path / "open_clip_config.json").write_text(json.dumps({"model_cfg": config}))
    model = picture_model(f"local-dir:{tmp_path}")
    with pytest.raises(ModelError, match="weights"):
        model.embed_texts(["random weights must never be used"])

    save_file(open_clip.CLIP(**config).state_dict(), tmp_path / "open_clip_model.safetensors")
    assert model.embed_texts(SUBJECTS * 6).shape == (18, 16)
    assert np.linalg.norm(model.embed_images([man_in_car])) == pytest.approx(1, abs=1e-5)


def test_sentences_are_near_by_meaning_whatever_their_batch():
    dog, puppy, tax = SentenceModel().embed(["a dog runs", "a puppy is running", "tax law " * 400])
    assert dog @ puppy > 0.7 > 0.2 > dog @ tax
    np.testing.assert_allclose(SentenceModel().embed(["a dog runs"])[0], dog, atol=1e-5)


@pytest.mark.parametrize("embed", [SentenceModel().embed_queries, MODEL.embed_texts])
def test_a_texts_vector_depends_on_neither_its_batch_nor_the_threads(monkeypatch, embed):
    texts = [*SUBJECTS, *AWKWARD_TEXTS, "tax law " * 400]
    together = embed(texts)
    for threads in ("1", "2"):
        monkeypatch.setenv("OMP_NUM_THREADS", threads)
        np.testing.assert_array_equal(np.concatenate([embed([it]) for it in texts]), together)


def test_passages_as_a_gpu_embeds_them_match_queries_in_int8(monkeypatch):
    texts = SUBJECTS + AWKWARD_TEXTS + ["<pad> is only text here", "tax law " * 400]
    monkeypatch.setenv("MMKG_PRECISION", "float32")
    model = SentenceModel()
    passages, queries = model.embed(texts), model.embed_queries(texts)
    assert not np.array_equal(passages, queries)
    assert (passages * queries).sum(axis=1).min() > 0.99
    np.testing.assert_allclose(model.embed(texts[:1])[0], passages[0], atol=1e-5)


FORKING = """
import os, signal, sys
import numpy as np
from lance_mmkg.models import SentenceModel, picture_model

embed = lambda: (
    SentenceModel().embed_queries(["rain"]),
    picture_model().embed_texts(["rain"]),
    picture_model().embed_images([np.zeros((32, 32, 3), np.uint8)]),
)
before = embed()
if not (child := os.fork()):
    signal.alarm(60)
    sys.exit(any((old != new).any() for old, new in zip(before, embed())))
print(os.waitpid(child, 0)[1])
"""


def test_a_forked_child_can_embed_and_exit():
    run = subprocess.run([sys.executable, "-c", FORKING], capture_output=True, timeout=300)
    assert run.stdout == b"0\n", run.stderr

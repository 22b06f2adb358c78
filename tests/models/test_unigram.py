import random
from pathlib import Path

from lance_mmkg.models import SentenceModel
from lance_mmkg.models.sentence_export import tokenizer_file
from lance_mmkg.models.unigram import Unigram, export_unigram
from sentencepiece import SentencePieceProcessor

ODD = ["", " ", "a\0b", "ᏣᎳᎩ ᎦᏬ", "ＡＢ\u00a0ﬁne\t\n", "<s> </s>", "\U0001f6b2\U000e0041", "▁x▁"]  # noqa: RUF001
LONG = ["ab" * 500, "東京" * 3000, "Ꮳ" * 5000, "ᏣᎳᎩ " * 1000]


def test_it_splits_text_as_sentencepiece_does(tmp_path):
    model = tokenizer_file(SentenceModel.name)
    export_unigram(model, tmp_path)
    ours, theirs = Unigram(tmp_path), SentencePieceProcessor(model_file=str(model))
    lines = (Path(__file__).parents[2] / "benchmarks/search_languages.tsv").read_text("utf-8")
    rng = random.Random(0)
    scrambled = ["".join(rng.sample(lines, 30)) for _ in range(100)]
    for text in [*lines.splitlines(), *ODD, *LONG, *scrambled, lines]:
        assert ours.encode(text, 126) == theirs.encode(text)[:126], text

"""One scale for every kind of evidence: the log-odds that a node is what was asked for.

Raw scores cannot be compared (a true picture match has a cosine near 0.1, and unrelated
sentences reach 0.3), and fusing by rank gives the best speech the same weight as the best picture
even when it has nothing to do with the query. So each score is mapped to log-odds, from its value
alone, by the engine's `relevance`. `benchmarks/search_recall.py` measures the effect of changing
these figures.
"""

import math
from typing import NamedTuple

from lance_mmkg.models import SentenceModel
from lance_mmkg.models.sentence_english import EnglishSentenceModel


class Scale(NamedTuple):
    """Maps a cosine to log-odds."""

    even: float
    """The cosine at which a match is as likely as not."""
    slope: float

    def for_length(self, length: float) -> "Scale":
        """This scale of products with a vector of that length, as one of cosines."""
        return Scale(self.even / length, self.slope * length)


UNFRAMED_TEXT_TO_PICTURE = Scale(even=0.068, slope=75)
"""For the default model, and products with the vector that `unframed` gives."""

TEXT_TO_PICTURE = Scale(even=0.06, slope=70)
"""For the first SigLIP, whose cosines with a neutral text are about zero."""

NEUTRAL_TEXT = "a photo"
"""Shows where another model's cosines start: CLIP's are about 0.2 higher."""

PICTURE_TO_PICTURE = Scale(even=0.77, slope=20)

PICTURE_TO_PICTURE_BY_OTHER_MODELS = Scale(even=0.75, slope=20)

TEXT_TO_TEXT = {
    SentenceModel.name: Scale(even=0.335, slope=17),
    EnglishSentenceModel.name: Scale(even=0.43, slope=14),
}

WRONG_MODALITY = -3.0
"""Added to pictures when the query asks for speech, and the reverse."""

LINKED = 3.0
"""Added to what is linked to an entity that is asked for, and the least that it gets."""

UNLINKED = -4.0
"""Added to the other pictures, where a name is linked to some: a model only guesses at names."""

CHANCE_WORDS = 0.75
"""How far it counts to hold words so short that longer ones hold them too."""

ALIKE = 1.5
"""Neighbours within this much of a moment's best hit are part of it."""

LIKELY = 0.5
"""The score from which a moment is taken to be a match."""


def to_score(log_odds: float) -> float:
    """The 0 to 1 score that results carry, as `relevance` gives it."""
    return (1 + math.tanh(log_odds / 2)) / 2

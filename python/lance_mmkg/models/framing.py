"""Taking out of a picture query what its language and its wording add.

Words such as "appears on screen" or "the slide about" move any query in much the same direction,
in every language, and so raise its cosine with every video frame or slide. All queries also share
a direction, by an amount that varies with the language. These directions are measured once, on the
texts below, and search leaves them out.
"""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from lance_mmkg.models.loading import converted, loading, once
from lance_mmkg.models.picture import picture_model

# Raise it when these texts change.
_RECIPE = "framing-v1"
_SUBJECTS = ("a boat", "the kitchen", "two children", "a green umbrella", "taxes", "a mountain")
_PLAIN = (
    *("a boat", "eine Küche", "deux enfants", "зелёный зонт", "impuestos", "山"),
    *("باب", "사람", "पेड़", "椅子", "music", "a table"),
)
_FRAMINGS = (
    (
        "when does {} appear in the video",
        "{} is shown on the screen",
        "find the scene where we see {}",
        "is {} visible in this frame",
        "{} appears",
        "show me footage of {}",
    ),
    ("a slide about {}", "a presentation on {}"),
)


def unframed(model: str, query: np.ndarray, *, keep_medium: bool) -> np.ndarray:
    """The part of a text's vector that tells pictures apart. It is shorter than a unit vector.

    `keep_medium` is for a text that asks for a screen or a slide itself.
    """
    directions = _directions(model)[: 1 if keep_medium else None]
    return query - directions @ query @ directions


@once
def _directions(model: str) -> np.ndarray:
    """Orthonormal rows: the direction that all texts share, then one for each kind of framing."""

    def measure(folder: Path) -> None:
        def mean(texts: Sequence[str]) -> np.ndarray:
            return picture_model(model).embed_texts(texts).mean(axis=0)

        bare = mean(_SUBJECTS)
        framed = ([form.format(it) for form in kind for it in _SUBJECTS] for kind in _FRAMINGS)
        directions = np.stack([mean(_PLAIN), *(mean(texts) - bare for texts in framed)])
        np.save(folder / "directions.npy", np.linalg.qr(directions.T)[0].T)

    with loading(model):
        return np.load(converted(model, _RECIPE, measure) / "directions.npy")

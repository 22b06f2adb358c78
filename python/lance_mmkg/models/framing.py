"""Taking out of a query what its language and its wording add.

Words such as "appears on screen" or "the slide about" move any query in much the same direction,
in every language, and so raise its cosine with every video frame or slide. All queries also share
a direction, by an amount that varies with the language. These directions are measured once, on the
texts below, and search leaves them out.
"""

from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np

from lance_mmkg.models.loading import converted, loading, once
from lance_mmkg.models.picture import picture_model

# Raise it, and the sentence model's, when these texts change.
_RECIPE = "framing-v2"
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


def with_framings(
    directions: np.ndarray, embed: Callable[[Sequence[str]], np.ndarray]
) -> np.ndarray:
    """Orthonormal rows that span `directions`, then the way each kind of framing moves a text."""
    bare = embed(_SUBJECTS).mean(axis=0)
    framed = ([form.format(it) for form in kind for it in _SUBJECTS] for kind in _FRAMINGS)
    moves = [embed(texts).mean(axis=0) - bare for texts in framed]
    return np.linalg.qr(np.vstack([directions, *moves]).T)[0].T


@once
def _directions(model: str) -> np.ndarray:
    """Orthonormal rows: the direction that all texts share, then one for each kind of framing."""

    def measure(folder: Path) -> None:
        embed = picture_model(model).embed_texts
        shared = embed(_PLAIN).mean(axis=0, keepdims=True)
        np.save(folder / "directions.npy", with_framings(shared, embed))

    with loading(model):
        return np.load(converted(model, _RECIPE, measure) / "directions.npy")

"""What people are told apart by, and how alike two samples of one person are."""

from typing import NamedTuple


class Trait(NamedTuple):
    """A face or a voice. The similarity of two groups of samples is their mean cosine."""

    name: str
    """With a number, what a person is called until named."""
    edge: str
    """The type of the edge from a sample's node to its person."""
    match_cosine: float
    """The similarity at which two groups of samples are one person."""
    join_cosine: float
    """The similarity at which a group that is not solid joins a solid one of its own asset."""
    certain_cosine: float
    """The similarity at which even two faces in one frame are one person, as in a mirror."""
    least_weight: float
    """The weight of a sample that a person can be learnt from."""
    solid_weight: float
    """The weight from which a group is solid: it is kept as a person of its own."""


FACE = Trait(
    "Face",
    "DEPICTS",
    match_cosine=0.42,
    join_cosine=0.36,
    certain_cosine=0.65,
    least_weight=1,
    solid_weight=1,
)
"""A clear face weighs 1, and another 0."""

VOICE = Trait(
    "Voice",
    "SPOKEN_BY",
    match_cosine=0.5,
    join_cosine=0.3,
    certain_cosine=1,
    least_weight=1.2,
    solid_weight=3,
)
"""A voice weighs its seconds."""

"""Cut a film, or a timeline for an editor, from moments and nodes."""

from lance_mmkg.supercut.cuts import Part, Span
from lance_mmkg.supercut.film import Supercut, supercut
from lance_mmkg.supercut.picking import pick_moments

__all__ = ["Part", "Span", "Supercut", "pick_moments", "supercut"]

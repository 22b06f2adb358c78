"""Finding moments by what is shown in them and what is said."""

from lance_mmkg.search.finder import MAX_QUERY_CHARS, MAX_TOP_K, Query, pick_clips, search
from lance_mmkg.search.moment import Moment

__all__ = ["MAX_QUERY_CHARS", "MAX_TOP_K", "Moment", "Query", "pick_clips", "search"]

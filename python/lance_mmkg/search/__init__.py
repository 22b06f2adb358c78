"""Finding moments by what is shown in them and what is said."""

from lance_mmkg.search.criteria import MAX_QUERY_CHARS
from lance_mmkg.search.finder import MAX_TOP_K, Query, search
from lance_mmkg.search.moment import Moment

__all__ = ["MAX_QUERY_CHARS", "MAX_TOP_K", "Moment", "Query", "search"]

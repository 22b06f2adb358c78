"""The HTTP API and the web page over one media graph."""

from lance_mmkg.errors import needs_extra

with needs_extra("server"):
    from lance_mmkg.server.app import create_app
    from lance_mmkg.server.limits import Limits
    from lance_mmkg.server.listen import serve

__all__ = ["Limits", "create_app", "serve"]

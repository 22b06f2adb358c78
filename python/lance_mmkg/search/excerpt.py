"""The nodes of one asset between two times."""

from datetime import datetime, timedelta

from lance_mmkg.search.timeline import EPOCH, Node, Timeline
from lance_mmkg.store import GraphStore

_LATEST_SECONDS = (datetime(9999, 1, 1) - EPOCH).total_seconds()


class Excerpt(Timeline):
    """A timeline that has times for its bounds."""

    def __init__(
        self, graph: GraphStore, asset_id: str | None, start: float = 0, end: float = float("inf")
    ) -> None:
        self._graph, self.asset_id = graph, asset_id
        first, last = (
            EPOCH + timedelta(seconds=min(max(time, 0), _LATEST_SECONDS)) for time in (start, end)
        )
        self._bounds = {"asset": asset_id, "start": first, "end": last}
        names = graph.query("MATCH (a:Asset {id: $asset}) RETURN a.name", {"asset": asset_id})
        rows = self.query("RETURN n.id, n.type, n.start_time, n.end_time, n.text")
        name = next(iter(names["a.name"].to_pylist()), None)
        super().__init__(map(Node.from_row, rows), asset_id, name)

    def query(self, rest: str) -> list[dict]:
        """The rows of a query that goes on from each node as `n`."""
        own = "n.asset_id IS NULL" if self.asset_id is None else "n.asset_id = $asset"
        nodes = f"MATCH (n:Media) WHERE {own} AND n.end_time >= $start AND n.start_time <= $end"
        return self._graph.query(f"{nodes} {rest}", self._bounds).to_pylist()

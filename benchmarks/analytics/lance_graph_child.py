"""lance-graph as a peer. It has a process of its own, since its wheel needs a recent glibc.

It reads pickles from its standard input: the tables, and then one request at a time.
"""

import pickle
import sys
from functools import partial

from lance_graph import CypherEngine, GraphConfig
from turns import take_turn


def main() -> None:
    receive = partial(pickle.load, sys.stdin.buffer)
    nodes, edges = receive()
    config = GraphConfig.builder()
    for label in nodes:
        config = config.with_node_label(label, "id")
    for kind in edges:
        config = config.with_relationship(kind, "src", "dst")
    engine = CypherEngine(config.build(), nodes | edges)
    while sys.stdin.buffer.peek():
        cypher, is_timed = receive()
        answer = partial(engine.execute, cypher)
        try:
            reply = take_turn(answer) if is_timed else answer()
        except (ValueError, RuntimeError) as refusal:
            print(refusal, file=sys.stderr)
            reply = None
        pickle.dump(reply, sys.stdout.buffer)
        sys.stdout.flush()


if __name__ == "__main__":
    main()

"""Times one stack on one job, with fresh parameters for each call and its answers checked."""

import time
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

WARM_UP = 50
ROUNDS = 300
CALLS = 1 + WARM_UP + ROUNDS


def _columns(result: Any) -> list[Any]:
    return result.columns if isinstance(result, pa.Table) else list(result.values())


def ids_of(result: Any) -> list[str]:
    ids = _columns(result)[0]
    return sorted(ids if isinstance(ids, list) else ids.to_pylist())


def read_every_byte(result: Any) -> int:
    payloads = _columns(result)[-1]
    buffers = (
        payloads if isinstance(payloads, list) else [it.buffers()[2] for it in payloads.chunks]
    )
    return sum(int(np.frombuffer(buffer, np.uint8).max(initial=0)) for buffer in buffers)


def measure(
    benchmark: Any,
    call: Callable[..., Any],
    questions: Iterable[tuple[Any, ...]],
    answers: Sequence[list[str]] | None = None,
    *,
    reads: bool = False,
) -> float:
    """Runs `call` once on each of `CALLS` questions. Gives the share of ids that were right."""
    found: list[list[str]] = []
    results: list[Any] = []
    asked = iter(questions)

    def timed(*question: Any) -> None:
        results.append(call(*question))
        if reads:
            read_every_byte(results[-1])

    def next_question() -> tuple[tuple[Any, ...], dict[str, Any]]:
        # Each result is let go of off the clock.
        if results:
            result = results.pop()
            found.append(ids_of(result) if answers else [])
        return next(asked, ()), {}

    started = time.perf_counter()
    timed(*next_question()[0])
    benchmark.extra_info["first"] = time.perf_counter() - started
    benchmark.pedantic(timed, setup=next_question, rounds=ROUNDS, warmup_rounds=WARM_UP)
    next_question()
    benchmark.extra_info["p99"] = float(np.percentile(benchmark.stats.stats.data, 99))
    if answers is None:
        return 1.0
    pairs = list(zip(found, answers, strict=True))
    right = sum(len({*got} & {*due}) for got, due in pairs) / sum(
        len({*got, *due}) for got, due in pairs
    )
    benchmark.extra_info["right"] = right
    return right

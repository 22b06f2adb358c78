"""Times one stack on one job, with fresh parameters for each call and its answers checked."""

import time
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

WARM_UP = 50
ROUNDS = 300
CALLS = 1 + WARM_UP + ROUNDS
CALLS_IN_A_TURN = 25

Questions = Sequence[tuple[Any, ...]]


class Beside(NamedTuple):
    """The baseline of a ratio. The two sides take turns, since a shared machine's speed drifts."""

    call: Callable[..., Any]
    questions: Questions
    settle: float = 0.0
    """Seconds between turns, for a library whose threads spin after a call."""


def _columns(result: Any) -> list[Any]:
    return result.columns if isinstance(result, pa.Table) else list(result.values())


def ids_of(result: Any) -> list[str]:
    ids = _columns(result)[0]
    return sorted(ids if isinstance(ids, list) else ids.to_pylist())


def check_payloads(result: Any, payload_of: Callable[[str], bytes]) -> None:
    ids, payloads = (it if isinstance(it, list) else it.to_pylist() for it in _columns(result))
    assert payloads == list(map(payload_of, ids))


def read_every_byte(result: Any) -> int:
    payloads = _columns(result)[-1]
    buffers = (
        payloads if isinstance(payloads, list) else [it.buffers()[2] for it in payloads.chunks]
    )
    return sum(int(np.frombuffer(buffer, np.uint8).max(initial=0)) for buffer in buffers)


def _run(call: Callable[..., Any], question: tuple[Any, ...], reads: bool) -> Any:
    result = call(*question)
    if reads:
        read_every_byte(result)
    return result


def _settle(beside: Beside, call: Callable[..., Any], question: tuple[Any, ...]) -> None:
    """Wait, and then wake the core with a call that is not timed."""
    if beside.settle:
        time.sleep(beside.settle)
        call(*question)


def _take_turn(beside: Beside, first: int, reads: bool) -> list[float]:
    """The seconds of each call. As on the measured side, each result's ids are then read."""
    _settle(beside, beside.call, beside.questions[first - 1])
    seconds = []
    for question in beside.questions[first:][:CALLS_IN_A_TURN]:
        started = time.perf_counter()
        result = _run(beside.call, question, reads)
        seconds.append(time.perf_counter() - started)
        ids_of(result)
        del result
    return seconds


def measure(
    benchmark: Any,
    call: Callable[..., Any],
    questions: Questions,
    answers: Sequence[list[str]] | None = None,
    *,
    reads: bool = False,
    beside: Beside | None = None,
    payload_of: Callable[[str], bytes] | None = None,
) -> float:
    """Runs `call` once on each of `CALLS` questions. Gives the share of ids that were right.

    With `payload_of`, the bytes of each result are checked too, in a pass after the timed one.
    """
    found: list[list[str]] = []
    results: list[Any] = []
    baseline: list[float] = []

    def timed(*question: Any) -> None:
        results.append(_run(call, question, reads))

    def next_question() -> tuple[tuple[Any, ...], dict[str, Any]]:
        # Each result is let go of off the clock.
        result = results.pop()
        found.append(ids_of(result) if answers else [])
        if beside and (len(found) - 1) % CALLS_IN_A_TURN == 0:
            baseline.extend(_take_turn(beside, len(found), reads))
            _settle(beside, call, questions[len(found) - 1])
        return questions[len(found) % CALLS], {}

    started = time.perf_counter()
    timed(*questions[0])
    benchmark.extra_info["first"] = time.perf_counter() - started
    benchmark.pedantic(timed, setup=next_question, rounds=ROUNDS, warmup_rounds=WARM_UP)
    next_question()
    benchmark.extra_info["p99"] = float(np.percentile(benchmark.stats.stats.data, 99))
    if beside:
        benchmark.extra_info["baseline"] = float(np.median(baseline[WARM_UP:]))
    for question in questions[:CALLS] if payload_of else ():
        check_payloads(call(*question), payload_of)
    if answers is None:
        return 1.0
    pairs = list(zip(found, answers, strict=True))
    right = sum(len({*got} & {*due}) for got, due in pairs) / sum(
        len({*got, *due}) for got, due in pairs
    )
    benchmark.extra_info["right"] = right
    return right

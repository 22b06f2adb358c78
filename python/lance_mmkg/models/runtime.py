"""ONNX Runtime, which starts in a fraction of the time that PyTorch takes to import."""

import ctypes
import os
from pathlib import Path
from typing import Any
from weakref import WeakSet

# These models' layers are too small to share among more.
_MOST_THREADS = 16

_sessions: WeakSet[Any] = WeakSet()


def _never_close_sessions() -> None:
    """Closing one waits for its threads, which a forked child lacks, so it could not exit."""
    for session in _sessions:
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(session))


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_never_close_sessions)


def open_session(path: Path, *, threads: int | None = None, prefers_gpu: bool = False) -> Any:
    """A session for a model file. It is safe to run from several threads.

    With `prefers_gpu`, it runs on CUDA where the installed ONNX Runtime can.
    """
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.log_severity_level = 3
    options.intra_op_num_threads = threads or model_threads()
    # Spinning would waste half the time of a model that shares its cores with a decoder.
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    gpus = {"CUDAExecutionProvider"} & {*onnxruntime.get_available_providers()}
    providers = [*(gpus if prefers_gpu else ()), "CPUExecutionProvider"]
    session = onnxruntime.InferenceSession(path, options, providers=providers)
    _sessions.add(session)
    return session


def model_threads() -> int:
    """OMP_NUM_THREADS, as PyTorch obeys and Ray sets, or else the cores that we may run on."""
    limit = os.environ.get("OMP_NUM_THREADS", "")
    if limit.isdecimal() and int(limit) > 0:
        return int(limit)
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min(cores or 1, _MOST_THREADS)

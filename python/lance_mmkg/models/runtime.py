"""ONNX Runtime, which starts in a fraction of the time that PyTorch takes to import."""

import os
from pathlib import Path
from typing import Any


def open_session(path: Path) -> Any:
    """A CPU session for a model file. It is safe to run from several threads."""
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.log_severity_level = 3
    options.intra_op_num_threads = _threads()
    # Spinning between calls would take the cores from decoding and from queries.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    return onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])


def _threads() -> int:
    """Obey OMP_NUM_THREADS, as PyTorch does and Ray expects; 0 is one thread for each core."""
    limit = os.environ.get("OMP_NUM_THREADS", "")
    return int(limit) if limit.isdecimal() else 0

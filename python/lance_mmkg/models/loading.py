"""What every model shares: loading once, the folder of converted models, and no telemetry."""

import hashlib
import os
import re
import shutil
import sys
import threading
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from functools import wraps
from importlib.util import find_spec
from pathlib import Path
from typing import ParamSpec, TypeVar

from lance_mmkg.errors import MmkgError, ModelError, needs_extra

# These libraries report home unless told otherwise, and read this when they are imported.
os.environ.update(
    ORT_DISABLE_TELEMETRY="1", HF_HUB_DISABLE_TELEMETRY="1", HF_XET_TELEMETRY_ENABLED="0"
)

P = ParamSpec("P")
T = TypeVar("T")

# One lock for all models: transformers' lazy imports and its loader, which patches torch while it
# runs, both break when two threads load at once.
_LOADING = threading.RLock()


def once(load: Callable[P, T]) -> Callable[P, T]:
    """Keep the result for each set of arguments. A loaded model never waits for one that loads."""
    loaded: dict[Hashable, T] = {}

    @wraps(load)
    def get(*args: P.args, **kwargs: P.kwargs) -> T:
        key = (args, tuple(kwargs.items()))
        if key not in loaded:
            with _LOADING:
                if key not in loaded:
                    loaded[key] = load(*args, **kwargs)
        return loaded[key]

    return get


@contextmanager
def loading(name: str) -> Iterator[None]:
    """Report whatever a library raises while it fetches or reads a model as one line."""
    try:
        with needs_extra("ingest"):
            yield
    except MmkgError:
        raise
    except Exception as error:
        cause = next(iter(str(error).strip().splitlines()), type(error).__name__)
        raise ModelError(f"cannot load the model {name!r}: {cause}") from error


def converted(name: str, recipe: str, convert: Callable[[Path], None]) -> Path:
    """The folder that `convert` fills for a model, made on first use.

    It appears whole or not at all, and of several processes only one converts.
    """
    from platformdirs import user_cache_path

    root = Path(os.environ.get("MMKG_MODEL_CACHE") or user_cache_path("lance-mmkg") / "models")
    readable = re.sub(r"[^\w.-]+", "--", name)[-80:]
    folder = root / f"{readable}-{recipe}-{hashlib.sha256(name.encode()).hexdigest()[:8]}"
    if folder.is_dir():
        return folder
    from filelock import FileLock

    root.mkdir(parents=True, exist_ok=True)
    with FileLock(f"{folder}.lock"):
        if not folder.is_dir():
            partial = Path(f"{folder}.partial")
            shutil.rmtree(partial, ignore_errors=True)
            partial.mkdir()
            convert(partial)
            partial.rename(folder)
    return folder


def prefers_int8() -> bool:
    """Whether a model that has an int8 form runs in it on the processor."""
    precision = os.environ.get("MMKG_PRECISION") or "int8"
    if precision not in ("int8", "float32"):
        raise ModelError(f"MMKG_PRECISION is {precision!r}; expected int8 or float32")
    return precision == "int8"


def runs_batches_in_int8() -> bool:
    """Whether such a model takes many inputs that way too. A GPU, if there is one, is faster."""
    return prefers_int8() and not _has_gpu()


@once
def _has_gpu() -> bool:
    """Whether the `torch` extra finds a GPU. It is imported only where there are signs of one."""
    signs = (sys.platform == "darwin", shutil.which("nvidia-smi"), Path("/dev/kfd").exists())
    is_installed = all(map(find_spec, ("open_clip", "torch", "transformers")))
    return any(signs) and is_installed and torch_device() != "cpu"


def torch_device() -> str:
    """The GPU if PyTorch finds one, else "cpu"."""
    import torch

    accelerator = torch.accelerator.current_accelerator(check_available=True)
    return accelerator.type if accelerator else "cpu"


@contextmanager
def quiet_transformers() -> Iterator[None]:
    """Keep transformers' loading bars and reports of unused weights off the terminal."""
    from transformers.utils import logging

    verbosity, bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        yield
    finally:
        logging.set_verbosity(verbosity)
        if bars:
            logging.enable_progress_bar()

"""An embedder that kills its process partway through a file."""

import os
import signal
import time
from pathlib import Path

from lance_mmkg import MediaGraph, MediaIngestor
from lance_mmkg.store import transaction
from support.footage import ColourEmbedder


class DyingEmbedder(ColourEmbedder):
    """The first process to reach its third clip dies, with the first two on disk.

    Every process leaves its id in `folder`, and waits until there are `company` of them.
    """

    def __init__(self, folder, company=1):
        self.folder, self.company, self.calls = Path(folder), company, 0

    def embed_images(self, images):
        transaction.FLUSH_BYTES = 1
        (self.folder / f"{os.getpid()}.pid").touch()
        deadline = time.monotonic() + 300
        while len(list(self.folder.glob("*.pid"))) < self.company and time.monotonic() < deadline:
            time.sleep(0.05)
        self.calls += 1
        if self.calls == 3:
            try:
                (self.folder / "died").touch(exist_ok=False)
                os.kill(os.getpid(), signal.SIGKILL)
            except FileExistsError:
                pass
        return super().embed_images(images)


def ingest_and_die(uri, path, folder):
    MediaIngestor(MediaGraph.open(uri, embedder=DyingEmbedder(folder)), speech=False).ingest(path)

"""`reembed` as work for a writer that may be killed."""

import os

from lance_mmkg import MediaGraph
from support.footage import ColourEmbedder


def reembed(uri, state_folder):
    os.environ["XDG_STATE_HOME"] = str(state_folder)
    MediaGraph.open(uri).reembed(embedder=ColourEmbedder())

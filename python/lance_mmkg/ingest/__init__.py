"""Turning video, sound and photos into a graph's nodes and edges."""

from lance_mmkg.ingest.ingestor import MediaIngestor
from lance_mmkg.ingest.results import IngestResult, Progress

__all__ = ["IngestResult", "MediaIngestor", "Progress"]

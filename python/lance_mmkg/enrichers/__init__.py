"""Enrichers add what is said, heard and shown to an asset, at ingest or later.

Commands import this package to list their options, so its enrichers import decoders only to run.
"""

from lance_mmkg.enrichers.protocol import Enricher, Settings
from lance_mmkg.enrichers.registry import register

__all__ = ["Enricher", "Settings", "register"]

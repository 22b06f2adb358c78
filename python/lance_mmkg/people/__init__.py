"""Telling people apart by their faces and voices, across files."""

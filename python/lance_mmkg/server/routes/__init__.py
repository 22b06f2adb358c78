"""One module for each resource under /api/v1. Routes are thin callers of the library."""

"""Foldwise timed beside its peers: `scripts/benchmark`."""

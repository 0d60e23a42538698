"""Stored models at work: their cache, their predictions and their exports."""

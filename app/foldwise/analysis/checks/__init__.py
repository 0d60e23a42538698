"""Warnings about the table, the folds and the search."""

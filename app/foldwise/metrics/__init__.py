"""Scores of a model's outputs against known targets."""

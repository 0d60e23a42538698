"""Whether the selected model underfits or overfits, and what to change."""

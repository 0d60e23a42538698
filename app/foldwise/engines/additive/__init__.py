"""Curves, pairs and a kernel part, with all that looks at the target learned in each fold."""

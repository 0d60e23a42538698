"""From a table to a design matrix, the same way for training and prediction.

Each kind of term is one file, and one entry in `schema.KINDS`. `base.py` says what it provides.
"""

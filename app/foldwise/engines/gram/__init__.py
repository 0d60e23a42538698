"""Squared loss, from cross-products that the folds share."""

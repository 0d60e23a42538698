"""From a table to a design matrix, the same way for training and prediction."""

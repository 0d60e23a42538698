"""Post a table, get a cross-validated model with an honest account of its error."""

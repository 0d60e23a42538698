"""Linear models on text, sparse columns and categories of very many levels."""

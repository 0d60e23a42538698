"""The catalog and the blobs: the only code that knows SQL, fsspec or joblib."""

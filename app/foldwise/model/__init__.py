"""The fitted model: what it predicts, and how it is described and stored."""

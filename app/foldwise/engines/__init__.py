"""Each engine fits a path of candidates on a fold, and estimates its own cost."""

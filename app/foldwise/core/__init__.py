"""What every layer shares: arrays, threads, a job's budget, folds and hyperparameters."""

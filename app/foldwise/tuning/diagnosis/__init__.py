"""What a statistician would say of a finished search: a verdict, warnings and diagnostics."""

"""What a statistician would say of a finished search: a verdict, warnings and what to plot."""

"""Pages for people: a model's report with its charts, and the list of jobs and models."""

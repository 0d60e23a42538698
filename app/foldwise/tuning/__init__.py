"""From a job spec and a table to a selected, refitted model."""

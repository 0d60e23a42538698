"""Durable jobs: the queue, the workers and their training processes."""

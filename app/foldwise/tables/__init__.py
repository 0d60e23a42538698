"""From bytes to a typed Arrow table."""

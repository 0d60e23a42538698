"""The HTTP interface: endpoints parse, call and return."""

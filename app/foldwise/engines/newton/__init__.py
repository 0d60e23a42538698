"""Any smooth loss, by Newton's method over the rows."""

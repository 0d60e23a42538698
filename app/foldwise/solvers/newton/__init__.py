"""Newton's method for a smooth loss and a penalty."""

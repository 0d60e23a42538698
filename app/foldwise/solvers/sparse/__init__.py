"""Any loss under any penalty on sparse rows, in time and memory that grow with their values."""

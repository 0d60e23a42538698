"""The dual problems of kernel machines."""

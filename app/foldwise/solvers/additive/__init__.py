"""A sum of penalised curves and surfaces, and a kernel part for what they miss."""

"""Finding code, and packing it for a model."""

"""A first layout, from the ranges alone."""

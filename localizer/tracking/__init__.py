"""One node over time: a filter, and a smoother on the same two steps. It knows nothing of ids."""

"""What every layer uses: array types, ids, limits, the kernel compiler and the users' error."""

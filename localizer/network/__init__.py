"""A network at one moment: starts, refinement, covariance and flip ambiguities.

Functions here take values and return values. They know nothing of ids or time.
"""

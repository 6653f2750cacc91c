"""Ranges from the lines that UWB boards print on a serial port."""

"""Names for positions: zones, floors, and latitude and longitude."""

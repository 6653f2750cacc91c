"""A site from the configuration of ESPresense-companion."""

"""The broker: a connection to it, the site's topics, and the payloads that travel on them."""

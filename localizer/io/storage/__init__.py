"""What a site has learned, kept on disk."""

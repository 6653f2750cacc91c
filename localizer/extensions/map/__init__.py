"""The live map: a page, and the feed behind it."""

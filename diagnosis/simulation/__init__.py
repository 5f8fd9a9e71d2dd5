"""A snapshot and edits go in, and the controllers and the scheduler play them out."""

"""A user's model and data: read from wherever they are, and kept with the run."""

"""A grid of ordinary runs, scheduled together and tabulated."""

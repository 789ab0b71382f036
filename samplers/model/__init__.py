"""A model as it is stated, and bound to its data as a Program."""

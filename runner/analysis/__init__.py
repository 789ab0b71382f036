"""What is computed from a model or a run besides sampling it."""

"""The one process that gathers the draws, makes the decisions and writes the trace."""

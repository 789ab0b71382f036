"""From the chains' results to their next instructions. Nothing here reads a clock."""

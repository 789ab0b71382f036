"""One chain: what it is told, how it advances, and all that it needs to go on."""

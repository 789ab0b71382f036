"""Runs chains, stores them, and decides when to stop."""

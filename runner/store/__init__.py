"""A run on disk or in an object store. docs/format.md describes what lies where."""

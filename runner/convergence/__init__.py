"""The verdict: a pure function of equal-length chains. docs/stopping.md explains the rule."""

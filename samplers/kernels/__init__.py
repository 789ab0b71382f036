"""Compiled code: the target, the transitions, and the sweep that runs them.

A kernel is an `@entry` function `(target, settings, step_size) -> acceptance probability` that
moves `target.current` and leaves the target's distribution invariant.
"""

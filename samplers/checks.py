"""Checks of a model for the errors that no diagnostic shows."""


def check_cheaply(program, starts):
    pass

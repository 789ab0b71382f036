"""What one check found."""

import msgspec


class Outcome(msgspec.Struct, frozen=True):
    subject: str
    passed: bool | None  # None where it could not tell
    detail: str

"""Reading the decisions of an earlier format as today's."""

import msgspec

FORMER_SEARCHES = ("scout", "survey", "measure")


def migrated(decision: bytes) -> bytes:
    """Format 1 had three kinds of search. A run that stopped in one begins its search again."""
    fields = msgspec.msgpack.decode(decision)
    if fields["kind"] not in FORMER_SEARCHES:
        return decision
    return msgspec.msgpack.encode(fields | {"kind": "search"})

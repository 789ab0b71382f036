"""The coordinator's record: decisions as they are made, and the trace every so often."""

import time
from typing import Any

from runner.store.bucket import StoreError
from runner.store.migration import migrated
from runner.store.run import Run, unsealed
from runner.store.segments import ResumePoints, drop_published
from runner.store.stage import Stage
from runner.store.trace import Trace, read_mark
from samplers.adaptation.phase import Phase
from samplers.records import decode, encode

FIRST_PAUSE = 1.5  # seconds
PUBLISHING_SHARE = 0.02  # of the time, while pauses stay under the longest
LONGEST_PAUSE = 30.0


def decision(run: Run, index: int) -> Phase | None:
    body = unsealed(run.bucket.get(f"decisions/{index:06}"))
    return decode(migrated(body), Phase) if body else None


def published_phase(run: Run) -> Phase | None:
    """The one that the trace has reached."""
    return decision(run, read_mark(Stage(run)).phase)


class Ledger:
    def __init__(self, run: Run, trace: Trace) -> None:
        self.run, self.trace, self.mark = run, trace, trace.mark
        self._due = time.monotonic() + FIRST_PAUSE

    def present_phase(self, first: Phase) -> Phase:
        if not self.mark.phase:
            return self.enter(first)
        if not (phase := decision(self.run, self.mark.phase)):
            path = f"{self.run.url}/decisions/{self.mark.phase:06}"
            raise StoreError(f"{path} is missing or damaged. Restore it from a copy.")
        return phase

    def enter(self, proposed: Phase) -> Phase:
        """The phase on record, which is this one unless another coordinator came first."""
        phase = decode(
            migrated(self.run.agree(f"decisions/{proposed.index:06}", encode(proposed))), Phase
        )
        self.mark.phase = phase.index
        if phase.kind != "stopped":  # its notes are the run's reasons
            self.note(*phase.notes)
        return phase

    def note(self, *notes: str) -> None:
        self.mark.notes += [note for note in notes if note not in self.mark.notes]

    @property
    def is_due(self) -> bool:
        return time.monotonic() > self._due or any(table.is_full for table in self.trace.tables)

    def publish(self, resume_points: ResumePoints, **attributes: Any) -> None:
        began = time.monotonic()
        self.trace.publish(**attributes)
        drop_published(self.run, self.mark.phase, resume_points)
        cost = time.monotonic() - began
        pause = min(max(cost / PUBLISHING_SHARE, FIRST_PAUSE), max(LONGEST_PAUSE, 4 * cost))
        self._due = time.monotonic() + pause

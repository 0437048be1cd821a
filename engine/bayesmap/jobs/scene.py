"""One scene of a job: claimed, mapped, checked and published. It runs on a thread or a worker."""

from __future__ import annotations

import os
import time
from concurrent.futures import CancelledError
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from bayesmap.devices import require_device
from bayesmap.errors import BayesmapError, EmptyError, InputError, WorkError, redact
from bayesmap.jobs.file import NAME
from bayesmap.jobs.plan import Dependencies, Entry, Planner, SceneStatus, shared_stamps
from bayesmap.jobs.state import MapRecord, Written
from bayesmap.model.model import Model
from bayesmap.options import RunOptions
from bayesmap.report.display import Displayed
from bayesmap.storage.publish import BusyError, Publication, published_name

BUSY = SceneStatus("skipped", "another run is mapping it")
_CHANGED = SceneStatus("skipped", "still arriving: its files changed during the run")


@dataclass(frozen=True)
class SceneReport(Displayed):
    """What happened to one scene."""

    scene: str
    name: str
    output: str
    status: str
    """done, skipped, empty, failed or, in a dry run, pending."""
    reason: str
    """Why it was done or not; for a failure, the error."""
    seconds: float | None = None
    classes: tuple[dict[str, Any], ...] = ()
    notes: tuple[str, ...] = ()

    @classmethod
    def of(cls, entry: Entry, verdict: SceneStatus) -> SceneReport:
        reason = redact(published_name(verdict.reason))
        return cls(entry.label, entry.name, entry.outputs[0], verdict.status, reason)

    @classmethod
    def of_error(cls, entry: Entry, error: Exception) -> SceneReport:
        kind = "" if isinstance(error, BayesmapError) else f"Unexpected {type(error).__name__}: "
        return cls.of(entry, SceneStatus("failed", f"{kind}{error}"))

    @property
    def error(self) -> str | None:
        return self.reason if self.status == "failed" else None

    def to_dict(self) -> dict[str, Any]:
        plain = {"scene": self.scene, "name": self.name, "output": self.output}
        plain["error" if self.status == "failed" else "reason"] = self.reason
        if self.status != "done":
            return plain
        made = {"seconds": self.seconds, "classes": list(self.classes), "notes": list(self.notes)}
        return plain | made


@dataclass(frozen=True)
class SceneMapper:
    """Called with a scene, maps it and reports. It never raises, so that the others go on."""

    planner: Planner
    model: Model | None
    """None if the job thresholds, or has a model for each scene."""
    run: RunOptions

    def __call__(self, entry: Entry) -> SceneReport:
        started = time.perf_counter()
        try:
            require_device(self.run.device)  # a fault of this worker, and no refusal of the scene
            return replace(self._claim_and_map(entry), seconds=time.perf_counter() - started)
        except BusyError:
            return SceneReport.of(entry, BUSY)
        except CancelledError:
            raise
        except Exception as error:
            return SceneReport.of_error(entry, error)

    def _claim_and_map(self, entry: Entry) -> SceneReport:
        state, record, earlier = self.planner.state, None, None
        try:
            with Publication(overwrite=True) as publication:
                draft = publication.draft(entry.outputs[0])
                # Again, under the lock: another run may have finished it since the plan.
                inputs = self.planner.inputs(entry)
                verdict = self.planner.verdict(entry, inputs)
                if verdict.status != "pending":
                    return self._declined(entry, inputs, verdict)
                outcome = self._attempt(entry, draft, publication)
                if self._has_changed(entry, inputs):
                    publication.discard()
                    return SceneReport.of(entry, _CHANGED)
                if isinstance(outcome, BayesmapError):
                    publication.discard()
                    return self._unmapped(entry, inputs, outcome)
                classes = tuple(vars(area).copy() for area in outcome.classes)
                drafts = publication.drafted().items()
                files = {state.relative(path): Written.of(each) for path, each in drafts}
                earlier = state.read(state.relative(entry.outputs[0]))
                notes = (*outcome.notes, *self._stale_notes(earlier, set(files)))
                # Before the map: if the map is then not published, the record does not match it.
                record = self.planner.record(entry, inputs, "done", files=files, classes=classes)
                state.write(record)
        except BayesmapError:
            if record:
                state.forget(record.output)
            if record and earlier:  # its map is still there
                with suppress(WorkError):
                    state.write(earlier)
            raise
        report = SceneReport.of(entry, SceneStatus("done", verdict.reason))
        shared = self.model.notes if self.model else ()
        return replace(report, classes=classes, notes=tuple(n for n in notes if n not in shared))

    def _attempt(self, entry: Entry, draft: Path, publication: Publication) -> Any:
        """The task's summary, or its error."""
        job = self.planner.job
        keywords = job.located(job.keywords, entry.name) | self.run.given()
        if "preview" in keywords:
            keywords["preview"] = publication.draft(keywords["preview"])
        try:
            if job.thresholds:
                from bayesmap.thresholding.run import threshold

                return threshold(entry.files, draft, **keywords)
            from bayesmap.classification.run import classify

            if self.model and NAME not in job.keywords.get("config", ""):
                for name in ("config", "priors"):  # they are in the model already
                    keywords.pop(name, None)
            model = self.model or (job.model and job.locate(job.model, entry.name))
            return classify(entry.files, model, draft, **keywords)
        except BayesmapError as error:
            return error

    def _has_changed(self, entry: Entry, before: Dependencies) -> bool:
        try:
            shared = tuple(shared_stamps(self.planner.job))
            return self.planner.inputs(entry) != before or shared != self.planner.shared
        except InputError:  # a file has gone
            return True

    def _declined(self, entry: Entry, inputs: Dependencies, verdict: SceneStatus) -> SceneReport:
        if verdict.status == "failed":
            return self._unmapped(entry, inputs, InputError(verdict.reason))
        return SceneReport.of(entry, verdict)

    def _unmapped(self, entry: Entry, inputs: Dependencies, error: BayesmapError) -> SceneReport:
        """A refusal is remembered; a failed read or write is tried again next time."""
        if isinstance(error, WorkError):
            return SceneReport.of_error(entry, error)
        is_empty = isinstance(error, EmptyError)
        is_stale = os.path.lexists(entry.sidecar)
        reason = f"{error} The map from an earlier run is kept." if is_stale else str(error)
        report = SceneReport.of(entry, SceneStatus("empty" if is_empty else "failed", reason))
        status = "empty" if is_empty else "refused"
        details = {"reason": report.reason, **self._kept_map(entry)}
        self.planner.state.write(self.planner.record(entry, inputs, status, **details))
        return report

    def _kept_map(self, entry: Entry) -> dict[str, Any]:
        """What the record says of an earlier map, if that map is still there."""
        earlier = self.planner.state.read(self.planner.state.relative(entry.outputs[0]))
        with suppress(OSError, KeyError):
            if earlier and earlier.files[earlier.output].describes(Path(entry.outputs[0])):
                return {"files": earlier.files, "classes": earlier.classes}
        return {}

    def _stale_notes(self, earlier: MapRecord | None, files: set[str]) -> list[str]:
        state = self.planner.state
        if earlier is None:
            return []
        dropped = (state.maps / name for name in earlier.files if name not in files)
        return [f"{path} is from an earlier run." for path in dropped if os.path.lexists(path)]

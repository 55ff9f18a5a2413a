"""A token exchange in a study's process: made afresh when live, and answered with placeholders in a replay."""

from ledger.credentials import signing_in
from ledger.providers.encoding import decode_content
from ledger.state import records as r
from ledger.tap.recorder import Recorder
from ledger.text import storable

_outlined: set[tuple[str, str, str, int | None]] = set()


class SignIn:
    def __init__(self, recorder: Recorder, method: str, url: str, subject: str) -> None:
        self._recorder = recorder
        self._method, self._url = method, storable(url.partition("?")[0])
        self._subject = storable(recorder.secrets.scrub_text(subject))

    def note(self, status: int | None, content_type: str = "", coding: str = "", body: bytes = b"") -> None:
        """Learns the credentials of a live reply. The first reply of each kind leaves its outline in the ledger."""
        recorder = self._recorder
        reply = signing_in.outline(recorder.secrets, decode_content(body, coding))
        if (kind := (self._method, self._url, self._subject, status)) not in _outlined:
            _outlined.add(kind)
            record = r.SignIn(
                method=self._method,
                url=self._url,
                subject=self._subject,
                status=status,
                content_type=storable(content_type),
                reply=storable(reply),
            )
            recorder.note(record)

    def stand_in(self) -> tuple[r.Return, bytes] | None:
        """The reply for a replay, or None if the run never got one. A success is preferred to a failure."""
        recorder = self._recorder
        alike = (each for each in recorder.config.sign_ins if (each.method, each.url) == (self._method, self._url))
        outline = min(alike, key=lambda each: (each.subject != self._subject, each.status or 1000), default=None)
        if outline is not None and outline.status is None:
            return None
        body = signing_in.stand_in(recorder.secrets, outline.reply if outline else None)
        content_type = outline.content_type if outline else "application/json"
        headers = [("content-type", content_type), ("content-length", str(len(body)))]
        return r.Return(status=outline.status if outline else 200, headers=headers), body

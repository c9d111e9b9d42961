"""A session with its dashboard, as `doakit live` runs it."""

import os
import signal
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from doakit.live.adapter import Adapter
from doakit.live.listening import LOOPBACK, address_of, listen
from doakit.live.outputs import Station
from doakit.live.session import Session
from doakit.live.survey import Survey
from doakit.live.web.guard import Guard
from doakit.live.web.server import serving
from doakit.live.web.view import View
from doakit.support.errors import InputError
from doakit.support.progress import note

DEFAULT_PORT = 8081  # where the Kraken app looks


@dataclass(frozen=True)
class Service:
    station: Station
    host: str = LOOPBACK
    port: int | None = None  # by default DEFAULT_PORT, or any if that is taken
    other_names: Sequence[str] = ()
    survey_path: Path | None = None
    source_data: Sequence[Path] = ()  # what the model was trained on

    @contextmanager
    def around(self, session: Session) -> Iterator[str]:
        """Start the server and then the session. Gives the page's address, with the token if there is one."""
        guard = Guard.for_address(self.host, self.other_names, os.environ.get("DOAKIT_TOKEN") or None)
        survey = Survey(self.survey_path or Path(time.strftime("survey-%Y%m%d-%H%M%S.npz")), session.array)
        adapter = Adapter(session, survey, self.source_data)
        try:
            listener = listen(self.host, DEFAULT_PORT if self.port is None else self.port)
        except InputError:
            if self.port is not None:
                raise
            listener = listen(self.host, 0)
        with listener, serving(View(session, self.station, survey, adapter), guard, listener), session:
            try:
                yield f"http://{address_of(listener)}/" + (f"#token={guard.token}" if guard.token else "")
            finally:
                adapter.close()
                survey.finish()

    def run(self, session: Session) -> None:
        """Write JSON Lines to standard output until the input ends, or the user ends it."""
        earlier = signal.signal(signal.SIGTERM, signal.default_int_handler)
        try:
            with suppress(KeyboardInterrupt), self.around(session) as url:
                note(f"Dashboard: {url}")
                if self.station.position_deg and self.station.heading_deg is None:
                    note("Without --heading, /doa.xml and /DOA_value.html say that the array's +x points north.")
                for bearings in session:
                    sys.stdout.writelines(self.station.json_lines(bearings))
                    sys.stdout.flush()
        finally:
            signal.signal(signal.SIGTERM, earlier)
        skipped = [f"{count} {reason} skipped" for reason, count in session.skipped.items()]
        unread = [f"{session.unread} not read from standard output in time"] * bool(session.unread)
        note(", ".join([f"{session.frames} frames", f"{session.dropped} dropped", *skipped, *unread]) + ".")

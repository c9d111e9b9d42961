"""The routes."""

from pathlib import Path

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse, PlainTextResponse
from fastapi.staticfiles import StaticFiles
from pydantic import BaseModel, Field

from doakit.live.web.guard import Guard, Guarded
from doakit.live.web.hub import Hub
from doakit.live.web.view import View
from doakit.support.errors import InputError


class Wish(BaseModel, extra="forbid", allow_inf_nan=False):
    """The body of a request."""


class Tune(Wish):
    tune_hz: float | None = Field(gt=0, le=1e15)
    bandwidth_hz: float | None = Field(None, ge=1)


class Settings(Wish):
    centre_hz: float | None = None
    gain_db: float | None = None  # negative for automatic


class Switch(Wish):
    on: bool


class Placement(Wish):
    azimuth_deg: float = Field(ge=-360, le=360)
    elevation_deg: float | None = Field(None, ge=-90, le=90)
    seconds: float = Field(5, ge=0.1, le=600)


def make_app(view: View, guard: Guard) -> Guarded:
    session, survey, hub = view.session, view.survey, Hub(view)
    app = FastAPI(openapi_url=None, lifespan=hub.running)
    app.websocket("/ws")(hub.serve_feed)
    app.websocket("/ws/view")(hub.serve_page)

    @app.get("/doa.xml")
    def doa_xml() -> Response:
        return Response(view.station.doa_xml(next(iter(view.fixes()), None)), media_type="application/xml")

    @app.get("/DOA_value.html")
    def doa_value() -> Response:
        return PlainTextResponse("".join(map(view.station.doa_value, view.fixes())))

    @app.get("/api/view")
    def current_view() -> Response:
        return Response(view.as_json(), media_type="application/json")

    @app.post("/api/tune")
    def tune(wish: Tune) -> None:
        session.tune(wish.tune_hz, wish.bandwidth_hz)
        hub.refresh()

    @app.post("/api/receiver")
    def adjust(wish: Settings) -> None:
        session.adjust(wish.centre_hz, wish.gain_db)

    @app.post("/api/track")
    def track(wish: Switch) -> None:
        session.change(track=wish.on)
        hub.refresh()

    @app.post("/api/survey")
    def record(placement: Placement) -> None:
        known_deg = session.setup.finder.choice.elevation_deg or None
        survey.record(placement.azimuth_deg, known_deg or placement.elevation_deg, placement.seconds)
        hub.refresh()

    @app.post("/api/survey/undo")
    def undo() -> None:
        survey.undo()
        hub.refresh()

    @app.post("/api/adapt")
    def adapt() -> None:
        view.adapter.start()
        hub.refresh()

    for kind in (InputError, OSError, RequestValidationError):
        app.add_exception_handler(kind, _refuse)
    app.mount("/", StaticFiles(directory=Path(__file__).with_name("page"), html=True))
    return Guarded(app, guard)


def _refuse(request: Request, error: Exception) -> Response:
    message = str(error)
    if isinstance(error, RequestValidationError):
        message = "; ".join(f"{fault['loc'][-1]}: {fault['msg']}" for fault in error.errors()[:3])
    return JSONResponse({"detail": message.encode(errors="replace").decode()}, 400)

"""Runs the dashboard on a thread of its own."""

import socket
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

import uvicorn

from doakit.live.web.app import make_app
from doakit.live.web.guard import MAX_BODY_BYTES, Guard
from doakit.live.web.hub import MAX_CLIENTS
from doakit.live.web.view import View


@contextmanager
def serving(view: View, guard: Guard, listener: socket.socket) -> Iterator[None]:
    config = uvicorn.Config(
        make_app(view, guard),
        log_config=None,
        log_level="error",
        access_log=False,
        proxy_headers=False,
        server_header=False,
        ws_max_size=MAX_BODY_BYTES,
        ws_per_message_deflate=False,  # it would cost each viewer more than all the rest
        limit_concurrency=3 * MAX_CLIENTS,
    )
    server = uvicorn.Server(config)
    thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
    thread.start()
    while thread.is_alive() and not server.started:
        time.sleep(0.005)
    try:
        yield
    finally:
        server.should_exit = True
        thread.join(1.0)  # a client that does not read would hold it up for ever

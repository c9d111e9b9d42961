"""Opening a port."""

import socket

from doakit.support.errors import InputError

LOOPBACK = "127.0.0.1"


def listen(host: str, port: int) -> socket.socket:
    """With port 0, the system picks one."""
    try:
        return socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except (OSError, TypeError) as error:
        cause = str(getattr(error, "strerror", error)).split(" (")[0]
        raise InputError(f"cannot listen on {host}, port {port} ({cause}); give another --host or --port") from error


def address_of(listener: socket.socket) -> str:
    """HOST:PORT, as others would write it."""
    host, port = listener.getsockname()[:2]
    if host in ("0.0.0.0", "::"):
        host = socket.gethostname()
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"

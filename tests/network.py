"""Keeps the web requests of other people's clients on this machine."""

import select
import socket
from contextlib import contextmanager


@contextmanager
def no_web_requests():
    """Yields environment variables that name a local proxy, and fails at the end if a client has used it.

    The proxy forwards nothing, so a release of a client that reports home in a new way reaches nobody.
    """
    with socket.create_server(("127.0.0.1", 0)) as proxy:
        address = f"http://127.0.0.1:{proxy.getsockname()[1]}"
        variables = {"http_proxy": address, "https_proxy": address, "no_proxy": "127.0.0.1,localhost"}
        yield variables | {name.upper(): value for name, value in variables.items()}
        if select.select([proxy], [], [], 0)[0]:
            with proxy.accept()[0] as connection:
                connection.settimeout(5)
                raise AssertionError(f"A client tried to reach the network: {connection.recv(200)!r}")

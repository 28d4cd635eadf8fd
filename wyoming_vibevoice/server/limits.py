"""How much the server grants its clients. docs/limits.md tells what happens past each limit."""

from dataclasses import dataclass


@dataclass(frozen=True)
class ServerLimits:
    max_connections: int = 1024  # at each port
    max_refused: int = 64  # further ones, which are only told why they are refused
    refused_s: float = 2.0  # their time for that, and any Wyoming client's to read its error
    silence_s: float = 120.0  # from a client in mid-request
    unread_s: float = 120.0  # how long a client may leave its audio unread

    # Wyoming
    stalled_s: float = 3.0  # after which a request that gets no text gives way to a new connection
    describe_s: float = 1.0  # for the list of voices; Home Assistant gives up after 2 s
    # Under load, every look at a file waits for the interpreter, and replies keep the list fresh.
    busy_describe_s: float = 0.005
    busy_voices_age_s: float = 0.5

    # HTTP
    headers_s: float = 30.0  # for those of the first request
    keep_alive_s: float = 120.0  # from one answer until the next request's headers are whole
    unasked_s: float = 1.0  # after which a connection with no request gives way to a new one
    tcp_unread_s: float = 150.0  # later than `unread_s`, since a route can say why it gives up
    max_watchers: int = 16  # of the status
    status_every_s: float = 1.0
    kept_replies: int = 50  # that the status shows

    # WebSocket
    ping_s: float = 15.0
    pong_s: float = 120.0  # for a pong or any other message
    max_numbered: int = 32  # sessions that can be resumed
    resume_s: float = 30.0
    resume_bytes: int = 4 << 20

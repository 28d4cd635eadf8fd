"""Talking to a server with the `wyoming` package's own client."""

from itertools import groupby

import numpy as np
from wyoming.client import AsyncClient
from wyoming.event import Event


async def send(client, kind, **data):
    await client.write_event(Event(kind, data))


async def read_until(client, last):
    """The events up to one of that type, or up to the end of the connection."""
    events = []
    while event := await client.read_event():
        events.append(event)
        if event.type == last:
            break
    return events


async def ask(uri, kind, until, **data):
    async with AsyncClient.from_uri(uri) as client:
        await send(client, kind, **data)
        return await read_until(client, until)


async def stream_like_home_assistant(client, chunks, **start):
    await send(client, "synthesize-start", **start)
    for chunk in chunks:
        await send(client, "synthesize-chunk", text=chunk)
    await send(client, "synthesize", text="".join(chunks))
    await send(client, "synthesize-stop")
    return await read_until(client, "synthesize-stopped")


def outline(events):
    return [kind for kind, _ in groupby(event.type for event in events)]


def audio_of(events):
    pcm = b"".join(event.payload for event in events if event.type == "audio-chunk")
    return np.frombuffer(pcm, "<i2") / 32768

"""A Piper voice of a few hundred kilobytes, whose speakers each say one tone."""

import json

import numpy as np
from piper.phoneme_ids import DEFAULT_PHONEME_ID_MAP

from tests.remotes import tone
from wyoming_vibevoice.audio import SAMPLE_RATE
from wyoming_vibevoice.files.catalogue import Catalogue, read_catalogue

SEMAINE = "en_GB-semaine-medium"
SPEAKERS = ["prudence", "spike", "obadiah", "poppy"]
LESSAC = "en_US-lessac-medium"
HERTZ = [200, 300, 400, 500]
_FLOAT, _INT64 = 1, 7


def settings_of(speakers=(), espeak="en-us", **more):
    return {
        "audio": {"sample_rate": SAMPLE_RATE},
        "espeak": {"voice": espeak},
        "num_symbols": 256,
        "num_speakers": len(speakers) or 1,
        "speaker_id_map": {name: number for number, name in enumerate(speakers)},
        "phoneme_id_map": DEFAULT_PHONEME_ID_MAP,
    } | more


def voice_files(speakers=(), **more):
    """The bytes of its settings and of its model."""
    tones = np.stack([tone(0.8, hertz=hertz) for hertz in HERTZ[: len(speakers) or 1]])
    inputs = {"input": _INT64, "input_lengths": _INT64, "scales": _FLOAT}
    inputs |= {"sid": _INT64} if speakers else {}
    used = (
        [(1, "tones"), (1, "sid"), (4, "Gather")] if speakers else [(1, "tones"), (4, "Identity")]
    )
    tensor = [*((1, size) for size in tones.shape), (2, _FLOAT), (8, "tones"), (9, tones.tobytes())]
    graph = [(1, [*used, (2, "output")]), (2, "voice"), (5, tensor)]
    graph += [(11, [(1, name), (2, [(1, [(1, kind)])])]) for name, kind in inputs.items()]
    graph += [(12, [(1, "output"), (2, [(1, [(1, _FLOAT)])])])]
    model = _protobuf([(1, 8), (7, graph), (8, [(2, 15)])])
    return json.dumps(settings_of(speakers, **more)).encode(), model


def published(hub, folder):
    """The real catalogue, in which the hub serves the usual voice, lessac and semaine."""
    entries = read_catalogue()
    for name, speakers in (
        (entries["piper"]["default_voice"], ()),
        (LESSAC, ()),
        (SEMAINE, SPEAKERS),
    ):
        hub.publish_piper(entries, name, *voice_files(speakers))
    return Catalogue(folder, None, entries)


def speaker_in(samples):
    hertz = abs(np.fft.rfft(samples)).argmax() * SAMPLE_RATE / len(samples)
    return SPEAKERS[HERTZ.index(round(hertz, -2))]


def _protobuf(fields):
    data = b""
    for number, value in fields:
        if isinstance(value, int):
            data += _varint(number << 3) + _varint(value)
        else:
            body = _protobuf(value) if isinstance(value, list) else value
            body = body.encode() if isinstance(body, str) else body
            data += _varint(number << 3 | 2) + _varint(len(body)) + body
    return data


def _varint(number):
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + _varint(number >> 7)

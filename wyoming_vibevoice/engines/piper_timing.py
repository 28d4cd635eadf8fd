"""When Piper says each word, from how long its model makes each phoneme."""

import re

import numpy as np

# The output of the one Ceil node: its length, its name, the node's own name, and the operation.
_CEIL = re.compile(rb"\x12([\x01-\x70])([ -~]+)(?:\x1a.[ -~]+)?\x22\x04Ceil\Z", re.DOTALL)
_GRAPH, _OUTPUT, _NAME = b"\x3a", b"\x62", b"\x0a"  # the tags of those fields in ONNX
_UNSTRESSED = str.maketrans("", "", "ˈˌː")


def with_durations(model: bytes) -> list[bytes]:
    """The parts of a model that also gives the frames of each phoneme, if it is of the usual kind.

    Protobuf merges what is appended to a message, so the 60 MB need no parsing.
    """
    end = model.find(b"\x22\x04Ceil") + 6
    found = _CEIL.search(model, max(0, end - 256), end)
    if not found or found[1][0] != len(found[2]):
        return [model]
    field = found[2]
    for tag in (_NAME, _OUTPUT, _GRAPH):
        field = tag + bytes([len(field)]) + field
    return [model, field]


def first_phonemes(words: list[str], said: str) -> list[int]:
    """Where each word begins in the phonemes of its sentence, given those of each word alone.

    Spaces do not tell: "of the" is said as one word, and "USB" may be three.
    """
    words = [word.translate(_UNSTRESSED) for word in words]  # alone, even "a" is stressed
    alone = " ".join(words)
    theirs, steps = np.array([*map(ord, said)]), np.arange(len(said) + 1)
    edits = [steps]  # between each start of `alone` and each start of `said`
    for symbol in alone:
        row = edits[-1] + 1
        row[1:] = np.minimum(row[1:], edits[-1][:-1] + (theirs != ord(symbol)))
        edits.append(np.minimum.accumulate(row - steps) + steps)
    places, at = [len(said)] * (len(alone) + 1), len(said)
    for index in reversed(range(len(alone))):
        while at and edits[index + 1][at] == edits[index + 1][at - 1] + 1:
            at -= 1
        if at and edits[index + 1][at] == edits[index][at - 1] + (said[at - 1] != alone[index]):
            at -= 1
        places[index] = at
    starts, index = list[int](), 0
    for word in words:
        place = places[index]
        # Its stress, or a sound more at its start than it has alone, is still its own.
        space = said.rfind(" ", max(starts[-1] if starts else 0, place - 3), place)
        starts.append(place if space < 0 else space + 1)
        index += len(word) + 1
    return starts

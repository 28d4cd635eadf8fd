"""Makes bad input, mostly from good."""

import json
import math
from pathlib import Path

DATA = Path(__file__).parents[1] / "data"

NUMBERS = [0, 1, -1, 2, 0.5, -0.0, 255, 48_000, 2**31, 2**63, -(2**64), 10**400, 1e308, 5e-324]
NUMBERS += [math.nan, math.inf, -math.inf]
TEXTS = [
    *("", " ", "a", "off", "true", "null", "1", "-1", "1e999", "nan", "1_0", "٣", "²", "0x10"),
    *("\0", "\n", "\r\n", "\x1b[0m", "\x85", "\u2028", "\ufeff", "\ud800", "\udc80", "🙂", "İ"),
    *("..", "/", "~", "%s", "%", "{0}", "{", "\\", "'", '"', "#", "*", "***", ",", "=", ":", "["),
    *("a" * 300, "9" * 5000, "en", "de-AT", "en-zz", "Hi there.", "<break/>"),
]
_BYTES = [
    *(bytes([byte]) for byte in b"\0\t\n\r \"#%&'*,-.0:=>?[\\]{|}\x80\xff"),
    *(b"", b"null", b"NaN", b"1e999", b"9" * 20, b"\\ud800", b"\xed\xa0\x80", b"\xef\xbb\xbf"),
]


def odd_value(chance, depth=2):
    """Anything that Python's JSON reader can give."""
    match chance.randrange(8 if depth else 6):
        case 0:
            return chance.choice([None, True, False])
        case 1 | 2:
            return chance.choice(NUMBERS)
        case 3 | 4 | 5:
            return "".join(chance.choices(TEXTS, k=chance.choice([1, 1, 2, 3])))
        case 6:
            return [odd_value(chance, depth - 1) for _ in range(chance.randrange(3))]
    return {chance.choice(TEXTS): odd_value(chance, depth - 1) for _ in range(chance.randrange(3))}


def altered(chance, value):
    """A copy with one part replaced, added or left out, at any depth."""
    how = chance.random()
    if isinstance(value, list) and value and how < 0.8:
        return list(altered_fields(chance, dict(enumerate(value))).values())
    if isinstance(value, dict) and value and how < 0.9:
        return altered_fields(chance, value)
    if isinstance(value, str) and how < 0.5:
        at = chance.randint(0, len(value))
        return value[:at] + chance.choice(TEXTS) + value[at + chance.randrange(2) :]
    return odd_value(chance)


def altered_fields(chance, fields):
    name, how = chance.choice([*fields] or [""]), chance.random()
    if how < 0.1 or not fields:
        return fields | {chance.choice(TEXTS): odd_value(chance)}
    if how < 0.2:
        return {key: value for key, value in fields.items() if key != name}
    return fields | {name: altered(chance, fields[name])}


def damaged(chance, data, pieces=()):
    """With a few places overwritten, cut out or repeated."""
    for _ in range(chance.choice([1, 1, 2, 4])):
        at, start = chance.randint(0, len(data)), chance.randint(0, len(data))
        options = [chance.choice([*_BYTES, *pieces])] * 3
        piece = chance.choice([*options, chance.randbytes(1), data[start : start + 30]])
        data = data[:at] + piece + data[at + chance.choice([0, 0, 0, 1, 1, 2, 20, len(data)]) :]
    return data


def odd_json(chance, good):
    if chance.random() < 0.15:
        return damaged(chance, json.dumps(good).encode())
    return json.dumps(altered(chance, good)).encode()

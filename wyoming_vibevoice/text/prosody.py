"""The values of SSML's `rate`, `volume` and `soundLevel`, as factors."""

import math
import re

MIN_RATE, MAX_RATE = 0.5, 2.0
MAX_VOLUME_DB = 12
MAX_VOLUME = math.pow(10, MAX_VOLUME_DB / 20)

_RATES = {"x-slow": 0.6, "slow": 0.8, "medium": 1, "default": 1, "fast": 1.25, "x-fast": 1.6}
_VOLUMES_DB = {
    **{"silent": -math.inf, "x-soft": -12, "soft": -6},
    **{"medium": 0, "default": 0, "loud": 3, "x-loud": 6},
}
_AMOUNT = re.compile(r"([-+]?)\s*([0-9]{1,4}(?:\.[0-9]{0,20})?|\.[0-9]{1,20})\s*(%|db|)")


def rate(value: str, outer: float) -> float | None:
    """A value with a sign changes the `outer` rate. None if it is no rate."""
    value = _tidy(value)
    if value in _RATES:
        return _RATES[value]
    if not (amount := _AMOUNT.fullmatch(value)) or amount[3] == "db":
        return None
    factor = float(amount[1] + amount[2]) / (100 if amount[3] else 1)
    return speed(outer, 1 + factor) if amount[1] else speed(1, factor)


def volume(value: str, outer: float) -> float | None:
    """Decibels, and a value with a sign, change the `outer` volume. None if it is no volume."""
    value = _tidy(value)
    if value in _VOLUMES_DB:
        return math.pow(10, _VOLUMES_DB[value] / 20)
    if not (amount := _AMOUNT.fullmatch(value)):
        return None
    number = float(amount[1] + amount[2])
    if amount[3] == "db":
        factor = outer * math.pow(10, min(number, 200) / 20)
    elif amount[1]:
        factor = outer * (1 + number / 100)
    else:
        # SSML 1.0 counts to 100, but whoever writes "0.5" means half, as Home Assistant does.
        factor = number if "." in amount[2] and number <= 2 and not amount[3] else number / 100
    return min(max(factor, 0.0), MAX_VOLUME)


def speed(of_request: float, rate: float) -> float:
    return min(max(of_request * rate, MIN_RATE), MAX_RATE)


def _tidy(value: str) -> str:
    return value.strip().lower().replace(",", ".").replace("−", "-")

"""The front doors on the network."""

import os

from wyoming_vibevoice.errors import SettingsError


def cannot_listen(flag: str, address: object, error: OSError) -> SettingsError:
    cause = os.strerror(error.errno) if error.errno and error.errno > 0 else error
    return SettingsError(f"cannot listen on {address}: {cause}; choose another {flag}")

"""Runs the ordinary server, with the add-on's options as its flags."""

import logging
import os
import sys
import threading

from addon import japanese
from addon.discovery import announce
from addon.options import as_flags, fixed_settings, read_options
from addon.places import Places
from addon.repair import repair_settings
from wyoming_vibevoice import cli
from wyoming_vibevoice.cli.terminal import start_logging
from wyoming_vibevoice.errors import SettingsError
from wyoming_vibevoice.settings import SettingsSource

_LOGGER = logging.getLogger(__name__)


def start(places: Places) -> int:
    start_logging(logging.INFO)
    logging.getLogger("addon").setLevel(logging.INFO)
    try:
        options = read_options(places.data / "options.json")
        fixed = fixed_settings(options, places)
        repair_settings(SettingsSource(fixed))
    except SettingsError as error:
        _LOGGER.error("Cannot start: %s", error)
        return 2
    if folder := japanese.provide(places.data, wanted=bool(options.get("japanese"))):
        sys.path.append(str(folder))
    if token := os.environ.get("SUPERVISOR_TOKEN"):
        threading.Thread(target=announce, args=(places, token), daemon=True).start()
        fixed |= {"home_assistant": f"{places.supervisor}/core", "home_assistant_token": token}
    else:
        _LOGGER.warning("There is no SUPERVISOR_TOKEN, so Home Assistant will not discover this")
    return cli.main(["serve", *as_flags(fixed), *(["--debug"] if options.get("debug") else [])])

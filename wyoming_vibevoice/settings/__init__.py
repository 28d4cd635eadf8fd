"""Every setting, declared once in `schema`, and the flags and file that they come from."""

from wyoming_vibevoice.settings.addresses import Address, is_loopback, masked
from wyoming_vibevoice.settings.schema import NEEDS_RESTART, SCHEMA, BadSetting, flag, make_settings
from wyoming_vibevoice.settings.source import SettingsSource
from wyoming_vibevoice.settings.values import Remote, Settings, Sound

__all__ = [
    "NEEDS_RESTART",
    "SCHEMA",
    "Address",
    "BadSetting",
    "Remote",
    "Settings",
    "SettingsSource",
    "Sound",
    "flag",
    "is_loopback",
    "make_settings",
    "masked",
]

"""The parameters that every route for speech takes."""

import voluptuous as vol

from wyoming_vibevoice.engines.request import INSTRUCTIONS, SEED
from wyoming_vibevoice.priority import Priority
from wyoming_vibevoice.settings import SCHEMA
from wyoming_vibevoice.settings.checks import one_of, text

NAME = vol.All(str, text, vol.Length(max=256), msg="must be one line of up to 256 characters")
SETTING = SCHEMA.schema


def about(name: str, description: str, default: object = vol.UNDEFINED) -> vol.Optional:
    return vol.Optional(name, description=description, default=default)


COMMON: dict[vol.Marker, object] = {
    about("lang", "the language of the text"): NAME,
    about("cfg", "guidance scale"): SETTING["cfg"],
    about("steps", "diffusion steps for each frame"): SETTING["steps"],
    about("seed", "the same seed gives the same take"): SEED,
    about("instructions", "how to say it, for a remote that takes them"): INSTRUCTIONS,
    about("priority", "who goes first"): one_of(*(each.name.lower() for each in Priority)),
}

"""Gets past a settings file that would stop the start.

In an add-on only the page can change that file, and the page needs a running server. It takes no
damage to get here: clearing `gpu_server` is enough, if the page has named that engine.
"""

import logging
import shutil
from contextlib import suppress
from pathlib import Path

from wyoming_vibevoice.errors import SaveError, SettingsError
from wyoming_vibevoice.settings import BadSetting, SettingsSource

_LOGGER = logging.getLogger(__name__)


def repair_settings(source: SettingsSource) -> None:
    """Unsets what is wrong, or else sets the whole file aside. Either way, a copy is kept."""
    try:
        source.read()
    except SettingsError as mistake:
        kept = source.path.with_name(f"{source.path.name}.rejected")
        try:
            shutil.copy(source.path, kept)
            if not (names := _unset_bad(source)):
                source.path.unlink()
        except (OSError, SaveError):
            raise mistake from None
        _tell(mistake, names, kept)


def _unset_bad(source: SettingsSource) -> list[str]:
    """Their names; none if that does not mend it."""
    names: list[str] = []
    with suppress(SettingsError):
        while True:
            try:
                source.update({}, names)  # saves only a file that is right as a whole
            except BadSetting as error:
                if error.name in names:
                    raise
                names.append(error.name)
            else:
                return names
    return []


def _tell(mistake: SettingsError, names: list[str], kept: Path) -> None:
    _LOGGER.warning(
        "%s. Going back to the default for %s; the old file is kept as %s",
        mistake,
        ", ".join(names) or "every setting of the page",
        kept,
    )

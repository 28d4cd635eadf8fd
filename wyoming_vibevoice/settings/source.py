"""Where settings come from: flags, then the tokens' variables, then the file, then the defaults."""

import os
from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from wyoming_vibevoice.errors import SettingsError
from wyoming_vibevoice.file_identity import identity
from wyoming_vibevoice.settings import home_assistant, storage
from wyoming_vibevoice.settings.access import TOKEN_VARIABLE, Token
from wyoming_vibevoice.settings.addresses import Address, anchored
from wyoming_vibevoice.settings.checks import shown_name
from wyoming_vibevoice.settings.plain import plain
from wyoming_vibevoice.settings.reload import Reload, reload_of
from wyoming_vibevoice.settings.schema import NAMES, BadSetting, check, defaults, make_settings
from wyoming_vibevoice.settings.values import Settings

if TYPE_CHECKING:
    from wyoming_vibevoice.settings.document import Document

FILE_NAME = "settings.yaml"
VERSION = 1
VARIABLES = {"token": TOKEN_VARIABLE, "home_assistant_token": home_assistant.TOKEN_VARIABLE}


class SettingsSource:
    """Each call reads the file anew, so it sees the latest. The calls block on the disk."""

    def __init__(self, flags: Mapping[str, Any]) -> None:
        self._environment = _from_environment(VARIABLES.keys() - flags.keys())
        self.flags = {**self._environment, **flags}
        self.fixed = frozenset(self.flags)
        checked = {name: check(name, value) for name, value in flags.items()}
        data_dir: Path = checked.get("data_dir") or check("data_dir", defaults()["data_dir"])
        self.path = data_dir / FILE_NAME
        # The identity of the file that `update` last left, and the names that it took out.
        self._own_removals: tuple[str, Collection[str]] = ("", ())

    def read(self) -> Settings:
        content = storage.read(self.path)
        return self._settings(self._open(content), {}) if content else make_settings(self.flags)

    def reread(self, running: Settings) -> Reload:
        """What a server with these settings can take from the file without a restart."""
        content = storage.read(self.path)
        written, removed = self._own_removals
        meant = {*self.fixed, *(removed if identity(self.path) == written else ())}
        if not content:
            return reload_of(running, make_settings(self.flags), meant)
        document = self._open(content)
        meant |= {name for name, value in document.values.items() if value is not None}
        return reload_of(running, self._settings(document, {}), meant)

    def read_or(self, fallback: Settings) -> Settings:
        try:
            return self.read()
        except SettingsError:
            return fallback

    def revision(self) -> str:
        return storage.revision(storage.read(self.path))

    def stored(self) -> dict[str, Any]:
        """The file's values, unchecked and with their secrets; without `version`."""
        content = storage.read(self.path)
        return _settings_in(self._open(content)) if content else {}

    def origins(self, stored: Mapping[str, Any]) -> dict[str, str]:
        """Where each setting comes from, given the file's values."""
        return (
            dict.fromkeys(NAMES, "default")
            | {name: "file" for name, value in stored.items() if value is not None}
            | dict.fromkeys(self.fixed, "flag")
            | dict.fromkeys(self._environment, "environment")
        )

    def update(
        self, changes: Mapping[str, Any], remove: Iterable[str] = (), revision: str | None = None
    ) -> Settings:
        """Once this returns, the change is on disk. Flags still win in what it returns."""
        from wyoming_vibevoice.settings.edits import edited  # late, like Document

        new = {name: _to_store(name, value) for name, value in changes.items()}
        gone = set(remove) - {"version"}
        result: list[Settings] = []

        def edit(content: bytes) -> bytes:
            storage.check_revision(content, revision)
            document = self._open(content)
            result.append(self._settings(document, new, gone))
            header = {"version": VERSION} if new and not document.values else {}
            return edited(document, header | new, gone)

        storage.change(self.path, edit)
        self._own_removals = (identity(self.path), gone)
        return result[0]

    def _open(self, content: bytes) -> "Document":
        # Imported late: ruamel is slow to load, and most runs have no file.
        from wyoming_vibevoice.settings.document import Document

        document = Document(self.path, content)
        version, place = document.values.get("version"), document.place(["version"])
        if type(version) is int and version > VERSION:
            raise SettingsError(
                f"{place}: this file is from a newer release of wyoming-vibevoice; "
                f"upgrade, as this one reads version {VERSION}"
            )
        if version not in (None, VERSION, str(VERSION)):
            raise SettingsError(f"{place}: version must be {VERSION}")
        return document

    def _settings(
        self, document: "Document", new: Mapping[str, Any], gone: Iterable[str] = ()
    ) -> Settings:
        kept = _settings_in(document, *gone, *new)
        for name, value in kept.items():  # also those that a flag overrides
            try:
                _check_stored(name, value)
            except BadSetting as error:
                raise _located(error, document) from None
        values = {name: value for name, value in kept.items() if value is not None} | dict(new)
        try:
            settings = make_settings({**values, **self.flags})
        except BadSetting as error:
            if error.name in self.fixed:
                raise
            raise _located(error, document if error.name in kept else None) from None
        return _with_paths_from(self.path.parent, settings, values.keys() - self.fixed)


def _from_environment(names: Iterable[str]) -> dict[str, str]:
    found = {name: value for name in names if (value := os.environ.get(VARIABLES[name]))}
    for name, value in found.items():
        try:
            check(name, value)
        except BadSetting as error:
            raise error.about(VARIABLES[name]) from None
    return found


def _settings_in(document: "Document", *without: str) -> dict[str, Any]:
    return {k: value for k, value in document.values.items() if k not in ("version", *without)}


def _check_stored(name: str, value: object) -> Any:
    if name == "data_dir":
        raise BadSetting(name, "cannot be in the file, which is in it; use --data-dir", [name])
    if value is None and name == "token":
        problem = "has no value; put one that begins with # in quotes, or remove the line"
        raise BadSetting(name, problem, [name])
    return None if value is None and name in NAMES else check(name, value)


def _located(error: BadSetting, document: "Document | None") -> BadSetting:
    name = shown_name(error.name)
    return error.about(f"{document.place(error.path)}: {name}" if document else name)


def _to_store(name: str, value: object) -> Any:
    """The checked value in its plainest form, so that "1.2" is written as a number."""
    try:
        _check_stored(name, value)
        checked = check(name, value)
    except BadSetting as error:
        raise _located(error, None) from None
    # These stay as typed: "~" is to remain, and the token cannot be had from its digest.
    return value if isinstance(checked, Address | Path | Token) else plain(name, checked)


def _with_paths_from(folder: Path, settings: Settings, names: Collection[str]) -> Settings:
    folder = folder.absolute()
    moved = {
        "uri": folder / settings.uri if isinstance(settings.uri, Path) else settings.uri,
        "model": settings.model and folder / settings.model,
        "voices_dir": settings.voices_dir and folder / settings.voices_dir,
        "sounds_dir": settings.sounds_dir and folder / settings.sounds_dir,
        "stt": settings.stt and anchored(settings.stt, folder),
        "remotes": tuple(replace(r, url=anchored(r.url, folder)) for r in settings.remotes),
    }
    changes: dict[str, Any] = {name: value for name, value in moved.items() if name in names}
    return replace(settings, **changes)

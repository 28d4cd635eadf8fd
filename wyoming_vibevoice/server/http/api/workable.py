"""Valid settings that this machine cannot run. Saved, they would fail only at the next start."""

from collections.abc import Callable
from dataclasses import fields, replace

from wyoming_vibevoice import machine
from wyoming_vibevoice.engines.registry import LOCAL
from wyoming_vibevoice.errors import ModelError, SpeechError
from wyoming_vibevoice.files.catalogue import Catalogue
from wyoming_vibevoice.model.backends.requirements import (
    needs_torch,
    require_torch,
    torch_sees_gpus,
)
from wyoming_vibevoice.server.http.routes import Values
from wyoming_vibevoice.settings import Settings, Sound
from wyoming_vibevoice.settings.schema import check, defaults
from wyoming_vibevoice.speech.presets import check_chains, sound_problems

_SOUND = tuple(field.name for field in fields(Sound))


def unworkable(values: Values, saved: Settings) -> dict[str, str]:
    """The problem by setting; None in `values` is the default. It may take seconds.

    Only what a change bears on is tried, so a mistake that is there already blocks no other.
    """
    usual = defaults()
    new = {name: check(name, usual[name] if v is None else v) for name, v in values.items()}
    sound = replace(saved.sound, **{name: new.pop(name) for name in _SOUND if name in new})
    after = replace(saved, **new, sound=sound)
    for names, trial in _TRIALS.items():
        try:
            if changed := [name for name in names if name in values]:
                trial(after)
        except SpeechError as error:
            return dict.fromkeys(changed, f"cannot be used: {error}")
    known = {preset.sound for preset in saved.presets}
    return {
        f"presets.{place}.sound": f"cannot be used: {problem}"
        for place, problem in (sound_problems(after) if "presets" in values else {}).items()
        if after.presets[place].sound not in known
    }


def _try_device(settings: Settings) -> None:
    device, precision = settings.device, settings.precision
    require_torch(device, precision)
    if device in ("auto", "cpu"):
        return
    if not needs_torch(device, precision):
        raise ModelError(f"{precision} runs on the CPU only, and not on {device}")
    if not torch_sees_gpus():  # known without the memory that importing torch takes
        raise ModelError(f"there is no device {device}: the installed torch is for the CPU only")
    from wyoming_vibevoice.model.backends.torch.devices import find_device

    find_device(device)


def _try_memory(settings: Settings) -> None:
    """The last engine loads even if it does not fit, and the server may be killed."""
    for name in reversed(settings.engine_order):
        if name not in LOCAL:
            return
        if (engine := LOCAL[name](settings, Catalogue.of(settings))).installed():
            room = machine.room_bytes()
            # The size of a --model folder, which has no files to fetch, is unknown.
            needs = engine.memory_if_short(room) if engine.files() else {}
            if room < (least := min(needs.values(), default=0)):
                raise ModelError(
                    f"{engine.title} would need {least / 1e9:.2f} GB of memory, "
                    f"{room / 1e9:.2f} GB is available, and no engine follows it"
                )
            return


_TRIALS: dict[tuple[str, ...], Callable[[Settings], object]] = {
    ("device", "precision"): _try_device,
    ("engine", "device", "precision"): _try_memory,
    (*_SOUND, "presets"): check_chains,  # which may need a package that is missing
}

"""How a reply is to be spoken: what its client asked, over the settings that it began with."""

from dataclasses import dataclass, field

from wyoming_vibevoice.engines import Take
from wyoming_vibevoice.model.network.solvers import Sampling
from wyoming_vibevoice.priority import Priority
from wyoming_vibevoice.settings import Settings, Sound


@dataclass(frozen=True)
class Manner:
    priority: Priority = Priority.REPLY
    live: bool = True  # someone hears it as it comes, so lateness matters
    fresh: bool = False  # neither stored nor shared audio will do, and it is not stored
    relays: int = 0  # servers of ours that it has come through
    sound: Sound | None = None  # else as the settings say
    apologises: bool = field(default=True, compare=False)  # before an error
    door: str = field(default="command", compare=False)  # through which it was asked for


def sampling_of(settings: Settings) -> Sampling:
    return Sampling(settings.steps, settings.cfg, settings.solver)


@dataclass(frozen=True)
class Order:
    settings: Settings
    take: Take = Take()  # noqa: RUF009
    manner: Manner = Manner()

    @property
    def sound(self) -> Sound:
        if self.manner.relays:  # the server that the listener asked does the rest
            return Sound(loudness=self.settings.sound.loudness)
        return self.manner.sound or self.settings.sound

    @property
    def sampling(self) -> Sampling:
        return self.take.sampling or sampling_of(self.settings)

    @property
    def live(self) -> bool:
        return self.manner.live and self.manner.priority != Priority.BACKGROUND

    @property
    def paced(self) -> bool:
        return self.live and self.settings.pacing and not self.manner.relays

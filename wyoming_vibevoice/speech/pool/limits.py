"""The times by which engines are retried, checked and unloaded."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Backoff:
    first_s: float
    last_s: float

    def wait_s(self, earlier_tries: int) -> float:
        return min(self.first_s * 2.0 ** min(earlier_tries, 30), self.last_s)


@dataclass(frozen=True)
class PoolLimits:
    voices_wait_s: float = 2.5  # for remote engines' lists, just after a start
    start_retry: Backoff = Backoff(10, 900)  # of a local engine that has never worked
    reload_retry: Backoff = Backoff(1, 900)  # of one that has
    remote_retry: Backoff = Backoff(1, 15)  # of a remote that does not list its voices
    probe_retry: Backoff = Backoff(1, 120)  # of one that does: its owner may pay for each probe
    health_check_s: float = 15.0  # between listings of a remote that works
    probe_s: float = 20.0
    bad_voice_s: float = 60.0  # for which a voice that failed its probes is passed over
    rest: Backoff = Backoff(5, 300)  # of an engine that passes its probes but fails its replies
    retime: Backoff = Backoff(30, 3600)  # of an engine that is too slow
    # For which a fallback on the CPU waits for running replies. Some speakers give up after 5 s.
    make_way_s: float = 3.5
    # Loading its voice would miss those 5 s in any case, and makes the running replies stutter.
    make_way_to_load_s: float = 10.0
    quiet_s: float = 5.0  # without a reply, before background work begins
    self_check_quiet_s: float = 60.0  # and before the self-check of a --model folder
    background_retry_s: float = 600.0  # after some of that has failed
    stock_pause_s: float = 30.0  # before each voice that is fetched ahead of its use
    memory_check_s: float = 2.0
    spare_s: float = 300.0  # for which a fallback keeps its voices loaded after it last spoke

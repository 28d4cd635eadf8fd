"""Run `bench` on a server whose stand-in speaks, for a longer reply and for a short one.

`bench` alone hears noise from a stand-in's first frame. Speech starts after some silence.
"""

import argparse
import asyncio
import itertools
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from speaking_standin import Habits, SpeakingStandIn, piper_voice
from takes_heard import serving

from wyoming_vibevoice.cli.benchmark.listeners import TEXT

SHORT_TEXT = "Timer cancelled"


async def main() -> None:
    parser = argparse.ArgumentParser("script/bench-first-sound", description=__doc__)
    add = parser.add_argument
    add("--model", type=Path, required=True, help="a stand-in's folder")
    add("--data-dir", type=Path, help="keeps Piper's voice and the converted weights")
    add("--threads", type=int)
    add("--rounds", type=int, default=21, help="default: %(default)s")
    add("--streams", type=int, default=1)
    add("--pacing", action="store_true", help="which `bench` otherwise turns off")
    add("--no-click", action="store_true", help="every other take starts with one otherwise")
    add("--make-ms", type=float, default=0, help="with the tiny stand-in: a frame's modelled time")
    add("--decode-ms", type=float, nargs=2, default=(0, 0), help="the first frame's, a further's")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        data = options.data_dir or Path(folder)
        piper = await piper_voice(data, "en_US-ljspeech-medium")
        costs_s = [ms / 1000 for ms in (options.make_ms, *options.decode_ms)]
        standin = SpeakingStandIn(options.model, piper, costs_s=costs_s)
        values = {"threads": options.threads} if options.threads else {}
        values |= {"cache": False, "max_concurrent": options.streams, "pacing": options.pacing}
        with standin.installed():
            async with serving(options.model, data, **values) as uri:
                for text in (TEXT, SHORT_TEXT):
                    # The same leading silences each time; the first reply is not timed.
                    leads_s = [0.45, *np.linspace(0.2, 0.7, options.rounds * options.streams)]
                    clicks = itertools.cycle([False, not options.no_click])
                    habits = [Habits(lead_s, click=next(clicks)) for lead_s in leads_s]
                    standin.expect(text, *habits, pace=1.15)
                    print(f"\n{text}", flush=True)
                    flags = [f"--rounds={options.rounds}", f"--streams={options.streams}"]
                    flags += [f"--server={uri}", f"--text={text}", f"--output={folder}/bench"]
                    command = [sys.executable, "-m", "wyoming_vibevoice", "bench", *flags]
                    await asyncio.to_thread(subprocess.run, command, check=True)


if __name__ == "__main__":
    asyncio.run(main())

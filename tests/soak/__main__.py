"""Wyoming, WebSocket and HTTP clients against a real server, while everything else goes wrong.

The seed fixes each client and the order of each kind of fault, but not their timing. A full or
read-only disk needs user namespaces; without them, writes only fail.
"""

import argparse
import asyncio
import json
import sys
import tempfile
from pathlib import Path

import platformdirs

from tests.soak import disk
from tests.soak.handle import REAL_PATIENCE_S
from tests.soak.run import CLIENTS, Soak, has_swollen
from tests.support import PIPER_VOICE
from wyoming_vibevoice.engines.piper_files import PiperFiles
from wyoming_vibevoice.files.catalogue import Catalogue
from wyoming_vibevoice.files.download import fetch

DESCRIBE_MS = 100


def parse():
    parser = argparse.ArgumentParser("script/soak", description=__doc__)
    parser.add_argument("--replies", type=int, default=10_000)
    parser.add_argument("--clients", type=int, default=CLIENTS, help="at once, besides lingerers")
    parser.add_argument("--drills", type=int, help="runs only the first so many")
    parser.add_argument("--seed", type=int, default=1, help="of the clients and the faults")
    parser.add_argument(
        "--patience-s",
        type=float,
        default=REAL_PATIENCE_S,
        help="shortens the server's wait for a client that is deaf or silent",
    )
    parser.add_argument("--model", type=Path, help="a tiny stand-in; else one is written")
    parser.add_argument(
        "--downloads",
        type=Path,
        default=platformdirs.user_cache_path("wyoming-vibevoice"),
        help="where Piper's voice is kept between runs",
    )
    parser.add_argument("--log", type=Path, help="saves the server's log there")
    parser.add_argument(
        "--any-machine",
        action="store_true",
        help="sets no limit on describe's time or resident memory, which depend on the machine",
    )
    return parser.parse_args()


async def soak(options, scratch, data):
    if not (model := options.model):
        from standin import write_standin

        write_standin("tiny", model := scratch / "model")
    voices = PiperFiles(Catalogue(options.downloads, None)).voices()
    downloads = next(voice.downloads for voice in voices if voice.name == PIPER_VOICE)
    await fetch(downloads)
    (data / "models" / "piper").mkdir(parents=True)
    for file in downloads:
        (data / "models" / "piper" / file.path.name).symlink_to(file.path.absolute())
    run = Soak(options.replies, options.seed, options.drills, options.clients)
    try:
        return await run.run(model, data, options.patience_s)
    finally:
        if options.log:
            options.log.write_text(run.log)


def flaws_on_this_machine(report):
    if (slowest := report["describe ms"]["max"]) > DESCRIBE_MS:
        yield f"describe took {slowest} ms"
    before, after = report["before"], report["after"]
    if has_swollen(before, after):
        yield f"resident MB went from {before['resident MB']} to {after['resident MB']}"


def main():
    options = parse()
    disk.take_own_mounts()
    with tempfile.TemporaryDirectory() as scratch, disk.small_disk(Path(scratch) / "data") as data:
        report = asyncio.run(soak(options, Path(scratch), data))
    if not options.any_machine:
        report["flaws"] += flaws_on_this_machine(report)
    print(json.dumps(report, indent=2))
    if not disk.has_own_mounts():
        print("This system allows no mounts, so the disk was never full.", file=sys.stderr)
    return bool(report["flaws"])


sys.exit(main())

"""Four replies at once, on a CPU where VibeVoice keeps up with fewer, and Piper is its fallback.

Run it on an idle machine. `--speed` above 1 makes a fast machine behave like a slower one.
"""

import argparse
import asyncio
import json
import urllib.request
from pathlib import Path

from bench_speech import TEXT, hear
from server_process import ServerProcess


async def main() -> None:
    parser = argparse.ArgumentParser("script/bench-burst", description=__doc__)
    parser.add_argument("--model", type=Path, required=True)
    parser.add_argument("--data-dir", type=Path, required=True, help="one that has Piper's voice")
    parser.add_argument("--chars", type=int, default=108, help="of each reply")
    options, flags = parser.parse_known_args()
    flags += [f"--model={options.model}", f"--data-dir={options.data_dir}", "--no-cache"]
    with ServerProcess([*flags, "--pacing"]) as server:
        server.wait_until_ready()
        await hear(server.uri, TEXT[:39])
        texts = [f"{word}. {TEXT[: options.chars]}" for word in ("One", "Two", "Three", "Four")]
        burst = await asyncio.gather(*(hear(server.uri, text) for text in texts))
        with await asyncio.to_thread(urllib.request.urlopen, f"{server.http}/api/status") as answer:
            status = json.load(answer)
    replies = sorted(status["replies"][:4], key=lambda reply: reply["first_audio_s"])
    print(f"RTF alone {status['engines'][0]['rtf']:.2f}")
    for heard, reply in zip(sorted(burst, key=lambda each: each.first_s), replies, strict=True):
        stalled_s = sum(heard.gaps_inside + heard.gaps_between)
        print(
            f"{reply['engine']}: {reply['audio_s']:.1f} s of audio, "
            f"the first after {heard.first_s:.2f} s, stalled {stalled_s:.2f} s"
        )


if __name__ == "__main__":
    asyncio.run(main())

"""Every example in the API's manual runs, against a real server."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from server_process import ServerProcess

DOCS = Path(__file__).parents[2] / "docs"
PAGES = ["api", "watching"]
RUNNERS = {"python": [sys.executable, "-c"], "sh": ["bash", "-e", "-o", "pipefail", "-c"]}
NOT_PROGRAMS = {"text", "json", "yaml"}
IN_THE_BROWSER = {"js"}  # the browser's own tests run these

EXAMPLES = {
    f"{page} {number}": found
    for page in PAGES
    for number, found in enumerate(
        re.findall(r"^```(\w*)\n(.*?)^```", (DOCS / f"{page}.md").read_text("utf-8"), re.M | re.S),
        1,
    )
    if found[0] not in NOT_PROGRAMS | IN_THE_BROWSER
}


@pytest.fixture(scope="module")
def address(tiny, tmp_path_factory):
    flags = [f"--model={tiny}", f"--data-dir={tmp_path_factory.mktemp('data')}", "--no-pacing"]
    with ServerProcess([*flags, "--engine=vibevoice", "--no-render-ahead"]) as server:
        server.wait_until_ready()
        yield server.http.removeprefix("http://")


@pytest.mark.parametrize(("language", "code"), EXAMPLES.values(), ids=EXAMPLES)
def test_the_example_runs_and_gives_something(address, tmp_path, language, code):
    assert "127.0.0.1:7860" in code
    # curl is silent about a refusal unless it is told otherwise.
    (tmp_path / ".curlrc").write_text("fail\n")
    done = subprocess.run(
        [*RUNNERS[language], code.replace("127.0.0.1:7860", address)],
        cwd=tmp_path,
        env=os.environ | {"CURL_HOME": str(tmp_path)},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    assert done.stdout.strip() or any(file.stat().st_size > 1000 for file in tmp_path.iterdir())

"""The examples of the manual, so that tests run what a reader would paste."""

import re
import textwrap
from pathlib import Path

ROOT = Path(__file__).parents[1]


def blocks(page, heading, language):
    """The blocks of code in that language under a heading."""
    section = (ROOT / page).read_text("utf-8").split(f"## {heading}\n")[1].split("\n## ")[0]
    return [textwrap.dedent(b) for b in re.findall(rf"(?s)```{language}\n(.*?) *```", section)]


def guide_block(heading, language="yaml"):
    return blocks("DOCS.md", heading, language)[0]


def recipe(heading, language="yaml"):
    return blocks("docs/recipes.md", heading, language)

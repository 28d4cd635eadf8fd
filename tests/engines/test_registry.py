"""Only an engine's own modules know it by name."""

import ast
import re
from pathlib import Path

from wyoming_vibevoice.engines.registry import LOCAL
from wyoming_vibevoice.settings.values import LOCAL_ENGINES

PACKAGE = Path(__file__).parents[2] / "wyoming_vibevoice"
# The setting that lists them, and the places where "vibevoice" is the name of this program.
EXCEPTIONS = {
    "settings/values.py",
    "engines/remote/wyoming_listing.py",
    "server/http/api/metrics.py",
    "server/http/openai/__init__.py",
}


def test_the_settings_offer_the_engines_that_are_registered():
    assert tuple(LOCAL) == LOCAL_ENGINES


def test_no_other_module_spells_an_engines_name():
    naming = set()
    for path in PACKAGE.rglob("*.py"):
        place = path.relative_to(PACKAGE).as_posix()
        if not re.match(rf"model/|engines/({'|'.join(LOCAL)})", place):
            nodes = ast.walk(ast.parse(path.read_text(encoding="utf-8")))
            if any(isinstance(node, ast.Constant) and node.value in LOCAL for node in nodes):
                naming.add(place)
    assert naming == EXCEPTIONS

"""A natural, local, streaming voice for Home Assistant.

The command line, the network protocols and `client` are public; every other module is internal.
"""

import os

__version__ = "0.2.0"

# Both libraries read these when imported, and report usage to their makers otherwise.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"

import signal
import sys

# The server takes this over once it runs. Until then, a stop is no failure either.
signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))

from addon.places import Places  # noqa: E402
from addon.start import start  # noqa: E402

sys.exit(start(Places()))

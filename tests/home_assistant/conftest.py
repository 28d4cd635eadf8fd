from tests.addon.running import start_addon, supervisor  # noqa: F401
from tests.home_assistant.driver import booted, home  # noqa: F401

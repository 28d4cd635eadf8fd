from tests.addon.running import start_addon, supervisor  # noqa: F401

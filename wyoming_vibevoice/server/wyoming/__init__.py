"""The Wyoming server, which Home Assistant talks to."""

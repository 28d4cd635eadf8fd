"""One reply from text to sound, the same way for every front door.

Read `reply`, `shared`, `channel`, `fallback` and `attempt` in that order. docs/architecture.md has
the picture.
"""

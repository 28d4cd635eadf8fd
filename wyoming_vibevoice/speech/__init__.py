"""One reply from text to sound, the same way for every front door.

Read `reply`, `sourcing`, `shared`, `fallback` and `attempt` in that order: each pulls audio from
the next. docs/architecture.md has the picture, and the words that this package uses.
"""

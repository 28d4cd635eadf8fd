"""Speech kept on disk: a disposable cache of takes, and the user's own phrase book."""

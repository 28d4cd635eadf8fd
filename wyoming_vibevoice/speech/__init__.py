"""One reply from text to sound, the same way for every front door."""

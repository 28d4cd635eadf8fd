"""When each word is heard: for `word` events, and for an engine that takes over."""

"""The link to Home Assistant: its cache of speech, one sensor, and its country."""

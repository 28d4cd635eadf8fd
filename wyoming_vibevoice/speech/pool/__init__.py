"""The engines as a whole: their state, admission, measured speed and memory."""

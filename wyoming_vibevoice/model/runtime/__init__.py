"""Runs the network for many replies at once.

`generation`, `slots` and `batch` make frames, and `reference` is the whole loop for one text.
`passages`, `stream`, `scheduler` and `runner` do it for replies whose text is still arriving, and
`messages` are how other threads speak to the runner.
"""

"""Reads the model's files and voices into numpy arrays, and names what is wrong with them."""

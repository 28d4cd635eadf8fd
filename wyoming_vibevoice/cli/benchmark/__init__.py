"""The parts of `bench`: a server to measure, listeners that measure it, and the report."""

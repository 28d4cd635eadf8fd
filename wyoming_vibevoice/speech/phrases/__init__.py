"""Stored phrases: finding them, their pins and takes, and rendering them ahead."""

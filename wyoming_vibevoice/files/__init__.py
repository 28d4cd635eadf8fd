"""The pinned files that the engines need, and getting them onto the disk."""

"""What the Home Assistant add-on's image runs. It is no part of the wheel."""

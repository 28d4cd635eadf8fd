import sys

from wyoming_vibevoice.cli import main

if __name__ == "__main__":
    sys.exit(main())

"""`python -m tvdata`, the same as the `tvdata` command."""

from tvdata.cli import main

if __name__ == "__main__":
    main()

"""`python -m nodeward` is `nodeward`."""

from nodeward.cli import main

if __name__ == "__main__":
    main()

"""`python -m distml` is the `distml` command."""

from distml.app.cli.main import main

if __name__ == "__main__":
    raise SystemExit(main())

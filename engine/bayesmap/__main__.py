"""`python -m bayesmap` is the `bayesmap` command."""

from bayesmap.cli.main import main

if __name__ == "__main__":
    main()

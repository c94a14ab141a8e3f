"""`python -m mcflow` is `mcflow`."""

if __name__ == "__main__":
    from mcflow.cli import main

    main()

"""`python -m mcflow.run STORE` is `mcflow run STORE`."""

if __name__ == "__main__":
    import sys

    from mcflow.cli import main

    sys.argv.insert(1, "run")
    main()

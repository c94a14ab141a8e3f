"""Makes `python -m mcflow.run STORE` do the same as `mcflow run STORE`."""

if __name__ == "__main__":
    import sys

    from mcflow.cli import main

    sys.argv.insert(1, "run")
    main()

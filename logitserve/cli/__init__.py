"""The command line: it parses arguments, calls the Python API and prints.

Each command imports what it needs when it runs, so that `--help` is fast.
"""

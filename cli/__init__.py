"""The command line. Each command parses, calls the library and prints.

Commands import the library inside their bodies, so that `cbirdb --help` loads none of it.
"""

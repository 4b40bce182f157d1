"""A package, so that its server and browser stop before the tests of other directories run."""

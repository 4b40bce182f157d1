"""The version, which provenance records name and the build reads."""

VERSION = "0.2.0.dev0"

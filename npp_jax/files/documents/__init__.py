"""The editor's stored work: an original file and its steps. See docs/editor-format.md."""

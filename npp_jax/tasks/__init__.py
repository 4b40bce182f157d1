"""The library's tasks, one module each. They take arrays and return named tuples."""

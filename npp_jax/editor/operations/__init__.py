"""The operations of jobs. Each reads a `Context`, calls the library and returns an `Outcome`."""

"""The command line.

A run passes through these modules in order:

- `flags` parses each flag, and `options` checks the flags against the task.
- `jobs` resolves the input and output paths of each image.
- `runner` schedules the jobs on threads and writes their files.
- `execution` decodes the inputs of one job, calls a module of `commands`, and encodes its outputs.

`flags` and `options` import no image library, and only the task modules in `commands` import JAX,
so that --help and usage errors are fast.
"""

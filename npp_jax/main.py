"""The entry point of `npp-jax` and `python -m npp_jax.main`."""

from collections.abc import Sequence
from typing import NoReturn

from npp_jax.cli.flags import format_help, is_help_request
from npp_jax.cli.options import Options, parse_options
from npp_jax.cli.process import run_main
from npp_jax.cli.terminal import print_error
from npp_jax.errors import InputError


def run_cli() -> NoReturn:
    """Run the command with `sys.argv`, and exit the process with its status."""
    run_main(main)


def main(arguments: Sequence[str]) -> int:
    """Run the command in this process. Return 0 if every image succeeded, and 1 otherwise."""
    if is_help_request(arguments):
        print(format_help())
        return 0 if arguments else 1
    try:
        options = parse_options(arguments)
        if options.task.is_per_image:
            return _run_per_image(options)
        print(options.task.load_command()(options))
        return 0
    except InputError as error:
        print_error(str(error))
    except MemoryError:
        print_error("not enough memory")
    except OSError as error:
        print_error(f"{error.filename}: {error.strerror}" if error.filename else str(error))
    return 1


def _run_per_image(options: Options) -> int:
    """Run the task on each image, print a line for each, and return the exit status."""
    # Imported here, so that --help and flag errors do not load libvips and OpenCV.
    from npp_jax.cli.jobs import list_image_paths, plan_jobs
    from npp_jax.cli.runner import run_jobs

    jobs, failure_count = plan_jobs(options, list_image_paths(options)), 0
    for _, result in run_jobs(jobs, options):
        if isinstance(result, InputError):
            print_error(str(result))
            failure_count += 1
        else:
            print(result, flush=True)
    if failure_count and len(jobs) > 1:
        print_error(f"{failure_count} of {len(jobs)} images failed")
    return 1 if failure_count else 0


if __name__ == "__main__":
    run_cli()

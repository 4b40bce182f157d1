"""The entry point of `python -m npp_jax.editor`."""

from npp_jax.editor.launcher import run_editor

if __name__ == "__main__":
    run_editor()

"""Object selection with SAM: embedded windows of an image, prompts, and full-size boundaries."""

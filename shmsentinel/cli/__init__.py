"""The `shmsentinel` command."""

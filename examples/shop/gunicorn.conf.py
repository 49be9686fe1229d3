from gunicorn_hooks import post_fork  # noqa: F401

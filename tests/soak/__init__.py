"""Real gunicorn under load and seeded faults, judged afterwards from a log of every call."""

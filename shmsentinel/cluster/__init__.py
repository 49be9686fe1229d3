"""Limits across hosts: the token client, the token server, and the leases between them."""

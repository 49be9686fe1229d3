"""The shared segment and the structures in it. Nothing here knows about rules."""

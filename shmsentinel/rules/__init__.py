"""Rules as values: the model, its plain-word and JSON spellings, and their validation."""

"""The slot chain. Each slot turns the rules of one kind into checks. No HTTP, no sockets."""

"""What a kernel does: the turn of a node, its edges, and the reverse pass."""

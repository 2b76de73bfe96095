"""What every lab has: its state and link, undo, files, lessons, and its share of the server."""

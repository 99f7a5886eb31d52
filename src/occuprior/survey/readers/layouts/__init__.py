"""How a table lays out its histories: a reader for each layout."""

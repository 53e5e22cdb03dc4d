"""From PTX text to a syntax tree with its symbols placed."""

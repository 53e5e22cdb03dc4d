"""The calls that build and run graphs."""

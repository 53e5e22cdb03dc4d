"""The calls that allocate, map, copy and fill memory."""

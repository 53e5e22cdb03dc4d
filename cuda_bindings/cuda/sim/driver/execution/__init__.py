"""The calls for devices, contexts, streams and events."""

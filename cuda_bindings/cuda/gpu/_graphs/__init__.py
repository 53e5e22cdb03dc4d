"""Captured graphs."""

"""Allocations, arrays, and copies between them."""

"""Analyses of a lowered kernel."""

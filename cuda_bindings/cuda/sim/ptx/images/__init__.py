"""Finding the PTX in cubins and fatbins."""

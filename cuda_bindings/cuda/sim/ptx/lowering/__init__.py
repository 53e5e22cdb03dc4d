"""From PTX instructions to C statements."""

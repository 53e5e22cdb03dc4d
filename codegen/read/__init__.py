"""From a toolkit's headers to the model."""

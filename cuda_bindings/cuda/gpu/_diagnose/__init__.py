"""What ``python -m cuda.gpu`` reports."""

"""Deleting traces, on request or by age and size, and giving their space back."""

"""The dashboard. Pages read through the same functions as REST, and change things by calling REST itself."""

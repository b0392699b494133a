"""Text that a spreadsheet would run."""

# With their full-width forms, which some spreadsheets also take for the start of a formula.
_SIGNS = tuple("=+-@\uff1d\uff0b\uff0d\uff20")


def is_formula(text: str) -> bool:
    return text.lstrip().startswith(_SIGNS)

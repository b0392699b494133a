"""Break real servers under load, and check what they kept. docs/faults.md has the method."""

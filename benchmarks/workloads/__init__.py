"""What is sent. All of it is seeded, and built before any clock starts."""

"""What is measured: how to start each product, and how to ask it the same questions."""

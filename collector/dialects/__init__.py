"""The only code that knows attribute names: one module for each convention, and some for a framework's habits."""

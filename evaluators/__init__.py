"""A trace in, an outcome out: rules, judges and prompt templates."""

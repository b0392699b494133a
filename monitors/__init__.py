"""What is scored and when: monitors, their runs and results, and stored evaluators and providers."""

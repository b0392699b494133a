"""The side of a suite that talks to the agent."""

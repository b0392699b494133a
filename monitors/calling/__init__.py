"""One call to a judge's model, through litellm."""

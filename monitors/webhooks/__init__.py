"""Alerts sent to other systems, and the means of sending that the exports share."""

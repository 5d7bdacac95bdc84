"""The design of whole experiments: their settings, their sampling times, and how many follow each protocol."""

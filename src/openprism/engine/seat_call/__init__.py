"""One seat's call: its attempts, tool turns, text and cost."""

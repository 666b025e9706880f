"""The HTTP protocols that providers speak: what to send, and how to read what comes back."""

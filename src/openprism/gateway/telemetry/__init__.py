"""What the gateway says of itself: metrics, health, logs and traces."""

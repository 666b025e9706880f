"""Host configs (`init`) and health checks (`doctor`)."""

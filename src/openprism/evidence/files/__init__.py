"""The user's files, as attachments and as tools."""

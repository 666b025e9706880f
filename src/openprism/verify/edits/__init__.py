"""Reading a model's edits and applying them to text. Nothing here touches a disk."""

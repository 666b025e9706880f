"""What is brought to the models: files, the web and knowledge servers."""

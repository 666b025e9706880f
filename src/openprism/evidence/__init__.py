"""What is brought to the models: files, the web, knowledge servers and test runs."""

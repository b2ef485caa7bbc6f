"""The file that holds a saved model. docs/model-file.md describes it."""

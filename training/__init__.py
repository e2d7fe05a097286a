"""Sessions, the update, experience, run directories, evaluation and reports."""

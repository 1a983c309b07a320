"""Lists of changed files, and patches."""

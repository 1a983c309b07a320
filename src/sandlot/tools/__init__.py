"""What agents do in sandboxes, built on control's commands, files and errands."""

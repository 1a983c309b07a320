"""What Sandlot decides: lifecycle, commands, files, artifacts and keys. Every call has a caller."""

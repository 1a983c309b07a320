"""What lasts: the SQL database and the blobs. Queries are plain functions of a connection."""

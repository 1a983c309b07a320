"""Many machines behind one `Node`. Ray knows which there are, and where there is room."""

"""The routes of the Engine API, one module for each kind of object."""

"""The codes to exit with, where they are not a command's own. They follow `timeout` and the shell."""

TIMED_OUT = 124
OWN_FAILURE = 125
NOT_EXECUTABLE = 126
NOT_FOUND = 127
INTERRUPTED = 130
KILLED = 137
BROKEN_PIPE = 141

"""`python -m sandlot.server`: how a client starts the local server."""

import sys

from sandlot.home import ALREADY_RUNNING
from sandlot.model.errors import SandlotError
from sandlot.server.main import AlreadyRunning, serve

try:
    serve()
except AlreadyRunning:
    sys.exit(ALREADY_RUNNING)
except SandlotError as error:
    sys.exit(str(error))

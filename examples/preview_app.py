"""Runs a web app in a sandbox, and gives a private link to it."""

import sys
from urllib.request import Request, urlopen

from sandlot import Sandbox

APP = """\
let visits = 0;
require("http")
  .createServer((request, reply) => reply.end(`Visit ${++visits} to ${request.url}`))
  .listen(3000, "127.0.0.1");
"""

with Sandbox.create() as sb:
    sb.files.write("app.js", APP)
    sb.start("node app.js")
    sb.wait_for_port(3000)
    preview = sb.preview(3000)
    with urlopen(Request(f"{preview.base_url}/hello", headers=preview.headers)) as reply:
        print(reply.read().decode())
    print(f"Open {preview.url}\nPress Enter to end it.")
    sys.stdin.readline()

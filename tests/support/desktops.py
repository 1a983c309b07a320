"""Opens windows on a desktop that write down what they are given."""

import contextlib

from support.harness import eventually
from websockets.sync.client import connect

from sandlot import FileNotFound, Resources

ROOMY = Resources(memory_mib=2048)
PATIENCE = 300
# Upper and lower case, a combining accent, right to left, and characters beyond 16 bits.
ANY_TEXT = "Hi <a> 'b' \"c\" -- $x |~\tÉé ß € e\u0301 Привет Ωω مرحبا 你好 한글 👩‍💻 𝄞"
# Far more different characters than a keyboard has free keys.
MANY_CHARACTERS = "".join(map(chr, range(0x4E00, 0x4E00 + 300)))


def open_notepad(sandbox):
    """A terminal whose lines go to the file `typed`."""
    sandbox.files.write("typed", "")
    sandbox.desktop.launch("xterm -maximized -e 'cat >> typed'", timeout=PATIENCE)


def wait_for_text(sandbox, expected, path="typed"):
    def read():
        try:
            return sandbox.files.read_text(path)
        except FileNotFound:
            return ""

    eventually(lambda: read().count("\n") >= expected.count("\n"), PATIENCE)
    assert (text := read()) == expected, text


@contextlib.contextmanager
def vnc(server, sandbox, key=None, view_only=False):
    """A WebSocket to the desktop, past the handshake of VNC (RFC 6143)."""
    url = f"ws{server.url[4:]}/v1/sandboxes/{sandbox.id}/desktop/vnc?view_only={view_only}"
    headers = {"Authorization": f"Bearer {key or server.key}"}
    with connect(url, additional_headers=headers, proxy=None, open_timeout=PATIENCE) as socket:
        assert socket.recv(PATIENCE) == b"RFB 003.008\n"
        for answer in b"RFB 003.008\n", b"\1", b"\1":  # the version, no password, and to share
            socket.send(answer)
            reply = socket.recv(PATIENCE)
        assert reply.endswith(b"Sandlot")
        yield socket


def png_size(artifact):
    picture = artifact.read_bytes()
    assert picture.startswith(b"\x89PNG")
    return int.from_bytes(picture[16:20]), int.from_bytes(picture[20:24])

"""Carries out one action on the X display, inside a sandbox: `driver.py FOLDER VERB < JSON`.

It is sent anew with each call, so no snapshot holds an old one. It stands in for xdotool, which
remaps a key for each character that the keyboard lacks without waiting for the window to read the
one before, and so mistypes on a busy machine.
"""

from __future__ import annotations

import contextlib
import ctypes
import fcntl
import json
import os
import sys
import time
from collections.abc import Callable, Iterator
from ctypes import POINTER, byref, c_int, c_long, c_ulong, c_void_p
from typing import NoReturn

NOT_RUNNING, INVALID, FAILED, TIMED_OUT, NOT_INSTALLED = 3, 4, 5, 6, 127  # exit codes

_BUTTONS = {"left": 1, "middle": 2, "right": 3}
_WHEEL = {"up": 4, "down": 5, "left": 6, "right": 7}
_MODIFIERS = {
    **dict.fromkeys(("control", "ctrl"), "Control_L"),
    **dict.fromkeys(("alt", "option"), "Alt_L"),
    **dict.fromkeys(("meta", "super", "cmd", "command", "win"), "Super_L"),
    "shift": "Shift_L",
}
# The browser's names for keys, where X has others. X's own names work too.
_NAMES = {
    **_MODIFIERS,
    **{f"arrow{way}": way.title() for way in _WHEEL},
    "enter": "Return",
    "backspace": "BackSpace",
    "esc": "Escape",
    "del": "Delete",
    "pageup": "Prior",
    "pagedown": "Next",
    "capslock": "Caps_Lock",
    "contextmenu": "Menu",
    "space": "space",
    "printscreen": "Print",
}
_TYPED = {"\n": 0xFF0D, "\t": 0xFF09}
_SHIFT = 0xFFE1
_UNICODE = 0x01000000  # plus a code point, this is the keysym of a character beyond Latin-1
_CORE_KEYBOARD, _LOCK_MASK = 0x100, 2
_CLIENT_MESSAGE, _SUBSTRUCTURE_NOTIFY = 33, 1 << 19
_GLOBAL_AUTO_REPEAT = 6
_DRAG_STEPS = 10
_BUTTON_DELAY_MS = 3
_TICK = 0.01
_BUSY_SECONDS = 20


def fail(code: int, message: str = "") -> NoReturn:
    sys.stderr.write(message)
    sys.exit(code)


class Display:
    def __init__(self, folder: str) -> None:
        self.folder = folder
        try:
            self.x11, self.xtest = ctypes.CDLL("libX11.so.6"), ctypes.CDLL("libXtst.so.6")
        except OSError:
            fail(NOT_INSTALLED)
        self.x11.XOpenDisplay.restype = c_void_p
        self.x11.XGetKeyboardMapping.restype = POINTER(c_ulong)
        self.handle = c_void_p(self.x11.XOpenDisplay(None))
        if not self.handle:
            fail(NOT_RUNNING if os.path.exists("/usr/bin/Xvfb") else NOT_INSTALLED)
        # Xlib would exit at an error, and a window may close while it is asked about.
        self._ignore = ctypes.CFUNCTYPE(c_int)(lambda: 0)
        self.x11.XSetErrorHandler(self._ignore)
        self.root = self.x11.XDefaultRootWindow(self.handle)
        self.width = self.x11.XDisplayWidth(self.handle, 0)
        self.height = self.x11.XDisplayHeight(self.handle, 0)

    def sync(self) -> None:
        self.x11.XSync(self.handle, 0)

    def atom(self, name: str) -> int:
        return int(self.x11.XInternAtom(self.handle, name.encode(), 0))

    def numbers(self, window: int, name: str) -> list[int]:
        """A window's property of 32-bit values, or nothing."""
        atom = c_ulong(self.atom(name))
        bits, count, values = c_int(), c_ulong(), POINTER(c_ulong)()
        self.x11.XGetWindowProperty(
            *(self.handle, c_ulong(window), atom, c_long(0), c_long(4096), 0, c_ulong(0)),
            *map(byref, (c_ulong(), bits, count, c_ulong(), values)),
        )
        return values[: count.value] if bits.value == 32 else []

    def has_window_manager(self) -> bool:
        """One that has crashed leaves the root's property, but not the window that it names."""
        name = "_NET_SUPPORTING_WM_CHECK"
        return any(self.numbers(window, name) for window in self.numbers(self.root, name))

    def active_window(self) -> int:
        return next(iter(self.numbers(self.root, "_NET_ACTIVE_WINDOW")), 0)

    def check_point(self, x: int, y: int) -> None:
        if x >= self.width or y >= self.height:
            fail(INVALID, f"({x}, {y}) is off the screen, which is {self.width} by {self.height}")

    def move(self, x: int, y: int) -> None:
        self.check_point(x, y)
        self.xtest.XTestFakeMotionEvent(self.handle, 0, x, y, c_ulong(0))

    def button(self, number: int, *states: bool) -> None:
        for is_down in states:  # Chromium sees no double click in two clicks of one timestamp
            self.xtest.XTestFakeButtonEvent(self.handle, number, is_down, c_ulong(_BUTTON_DELAY_MS))

    @contextlib.contextmanager
    def without_repeats(self) -> Iterator[None]:
        """A busy X server may get to a key's release so late that the key has begun to repeat."""
        state = (c_int * 16)()  # an XKeyboardState
        self.x11.XGetKeyboardControl(self.handle, state)
        self.x11.XAutoRepeatOff(self.handle)
        try:
            yield
        finally:
            if state[_GLOBAL_AUTO_REPEAT]:
                self.x11.XAutoRepeatOn(self.handle)
                self.sync()

    def chord(self, keycodes: list[int]) -> None:
        for is_down, codes in (True, keycodes), (False, keycodes[::-1]):
            for code in codes:
                self.xtest.XTestFakeKeyEvent(self.handle, code, is_down, c_ulong(0))


def _pings(display: Display, window: int) -> Iterator[bool]:
    """Yields whether the window has answered a _NET_WM_PING, which it does in the order of its events."""
    x11, handle, protocol = display.x11, display.handle, display.atom("_NET_WM_PING")
    x11.XSelectInput(handle, c_ulong(display.root), c_long(_SUBSTRUCTURE_NOTIFY))
    mark = time.monotonic_ns() % (1 << 31)
    fields = _CLIENT_MESSAGE, 0, 0, 0, window, display.atom("WM_PROTOCOLS"), 32
    event = (c_long * 24)(*fields, protocol, mark, window)  # an XClientMessageEvent
    x11.XSendEvent(handle, c_ulong(window), 0, c_long(0), event)
    while window in display.numbers(display.root, "_NET_CLIENT_LIST"):  # until it closes
        yield bool(x11.XCheckTypedEvent(handle, _CLIENT_MESSAGE, event)) and event[8] == mark
    yield True


def _is_busy(pid: int) -> bool:
    with contextlib.suppress(OSError), open(f"/proc/{pid}/stat", "rb") as stat:
        return stat.read().rpartition(b")")[2].split()[0] not in (b"S", b"Z")
    return False


def _sleeps(display: Display, window: int) -> Iterator[bool]:
    """Yields whether the window's program and the X server have stayed asleep, as with no events left."""
    pids = display.numbers(window, "_NET_WM_PID")
    asleep, enough = 0, 3 if pids else 20
    number = os.environ["DISPLAY"].rpartition(":")[2].partition(".")[0]
    with contextlib.suppress(OSError, ValueError), open(f"/tmp/.X{number}-lock") as lock:
        pids.append(int(lock.read()))
    while True:
        asleep = 0 if any(map(_is_busy, pids * 2)) else asleep + 1
        yield asleep >= enough


def wait_until_read(display: Display) -> None:
    """Waits until the active window has read all that was sent to it."""
    window, deadline = display.active_window(), time.monotonic() + _BUSY_SECONDS
    takes_pings = display.atom("_NET_WM_PING") in display.numbers(window, "WM_PROTOCOLS")
    for is_done in (_pings if takes_pings else _sleeps)(display, window):
        if is_done:
            return
        if time.monotonic() > deadline:
            fail(FAILED, "the window is too busy to read keys, and may have got a part of them")
        time.sleep(_TICK)


class Keyboard:
    """Presses keysyms. Those that no key has are put on unused keys, a batch at a time."""

    def __init__(self, display: Display) -> None:
        self._display, self._borrowed = display, set[int]()
        first, last, width = c_int(), c_int(), c_int()
        display.x11.XDisplayKeycodes(display.handle, byref(first), byref(last))
        codes = range(first.value + 1, last.value + 1)  # Chromium ignores the first
        table = display.x11.XGetKeyboardMapping(display.handle, codes[0], len(codes), byref(width))
        rows = {
            code: table[row * width.value : row * width.value + 2] for row, code in enumerate(codes)
        }
        # Remembered, since a call that was killed leaves its keysyms on them.
        with open(f"{display.folder}/unused-keys", "ab+") as file:
            file.seek(0)
            known = set(file.read())
            file.write(
                new := bytes(code for code in codes if not any(rows[code]) and code not in known)
            )
        self._unused = sorted({*known, *new})
        self._places: dict[int, tuple[int, int]] = {}  # a keysym's key, and 1 if it needs Shift
        for code in sorted(rows.keys() - self._unused):
            for level, keysym in enumerate(rows[code]):
                self._places.setdefault(keysym, (code, level))

    def _assign(self, code: int, keysyms: list[int]) -> None:
        # Given one keysym alone, X would pair it with its other case.
        levels = (c_ulong * 2)(keysyms[0], keysyms[-1])
        self._display.x11.XChangeKeyboardMapping(self._display.handle, code, 2, levels, 1)

    def _press_batch(self, chords: list[list[int]], missing: list[int]) -> None:
        places, borrowed = dict(self._places), self._unused[: (len(missing) + 1) // 2]
        for index, code in enumerate(borrowed):
            self._assign(code, pair := missing[2 * index : 2 * index + 2])
            places.update({keysym: (code, level) for level, keysym in enumerate(pair)})
        if borrowed:  # Chromium learns of the change on another connection than that of its keys
            wait_until_read(self._display)
        for chord in chords:
            needs_shift = places[chord[-1]][1] and _SHIFT not in chord
            keysyms = [_SHIFT, *chord] if needs_shift else chord
            self._display.chord([places[keysym][0] for keysym in keysyms])
        if borrowed:  # a program looks a key up only when it reads it
            wait_until_read(self._display)
        self._borrowed.update(borrowed)

    def press(self, chords: list[list[int]]) -> None:
        """Each chord is its modifiers, and then one key."""
        if not self._unused and any(chord[-1] not in self._places for chord in chords):
            fail(FAILED, "the keyboard's layout leaves no key free for other characters")
        start, missing = 0, list[int]()
        for index, (*_, keysym) in enumerate(chords):
            if keysym not in self._places and keysym not in missing:
                if len(missing) == 2 * len(self._unused):
                    self._press_batch(chords[start:index], missing)
                    start, missing = index, []
                missing.append(keysym)
        self._press_batch(chords[start:], missing)
        for code in self._borrowed:  # the VNC server needs unused keys too
            self._assign(code, [0])


def _keysym(character: str) -> int:
    return _TYPED.get(character) or ord(character) + (_UNICODE if character > "\xff" else 0)


def size(display: Display) -> None:
    print(display.width, display.height)


def click(display: Display, x: int, y: int, button: str, count: int) -> None:
    display.move(x, y)
    display.button(_BUTTONS[button], *[True, False] * count)


def drag(display: Display, x: int, y: int, to_x: int, to_y: int, button: str) -> None:
    display.check_point(to_x, to_y)
    display.move(x, y)
    display.button(_BUTTONS[button], True)
    for step in range(_DRAG_STEPS + 1):  # programs start a drag only after some movement
        share = step / _DRAG_STEPS
        display.move(round(x + (to_x - x) * share), round(y + (to_y - y) * share))
        display.sync()
        time.sleep(2 * _TICK)
    display.button(_BUTTONS[button], False)


def scroll(display: Display, x: int, y: int, direction: str, amount: int) -> None:
    display.move(x, y)
    display.button(_WHEEL[direction], *[True, False] * amount)


def type_text(display: Display, text: str) -> None:
    display.x11.XkbLockModifiers(display.handle, _CORE_KEYBOARD, _LOCK_MASK, 0)  # Caps Lock off
    text = text.replace("\r\n", "\n").replace("\r", "\n")
    Keyboard(display).press([[_keysym(character)] for character in text])


def press(display: Display, key: str) -> None:
    def named(name: str) -> int:
        spellings = _NAMES.get(name.lower(), name), name.title()
        found = (display.x11.XStringToKeysym(spelling.encode()) for spelling in spellings)
        return next(filter(None, found), 0) or fail(INVALID, f"there is no key {name!r}")

    *modifiers, last = key[:-1].split("+")
    last += key[-1]  # which may be a plus
    for name in modifiers:
        if name.lower() not in _MODIFIERS:
            fail(INVALID, f"{name!r} is not one of the modifiers Control, Shift, Alt and Meta")
    if len(last) == 1 and (last.isprintable() or last in _TYPED):
        # Control+A means the key A, as on a keyboard's label, and does not add Shift.
        keysym = _keysym(last.lower() if modifiers and last.isascii() else last)
    else:
        keysym = named(last)
    Keyboard(display).press([[*map(named, modifiers), keysym]])


def launch(display: Display, argv: list[str], timeout: float) -> None:
    """Waits until a new window has the focus, or the program and its children have ended."""
    import subprocess  # slow, and the other verbs do without it

    before = {0, *display.numbers(display.root, "_NET_CLIENT_LIST")}
    with open(log := f"{display.folder}/launch-{os.getpid()}.log", "wb") as output:
        program = subprocess.Popen(
            argv, stdin=subprocess.DEVNULL, stdout=output, stderr=output, start_new_session=True
        )
    deadline = time.monotonic() + timeout
    while display.active_window() in before:
        if code := program.poll():
            with open(log, "rb") as written:
                written.seek(max(0, os.path.getsize(log) - 1000))
                said = written.read(1000).decode("utf-8", "replace").strip()
            fail(FAILED, f"the program exited with {code}{said and ': '}{said}")
        if code == 0:
            try:
                os.killpg(program.pid, 0)
            except (ProcessLookupError, PermissionError):
                return  # as when it has handed its work to a window that was already open
        if time.monotonic() > deadline:
            fail(TIMED_OUT, f"the program is still running, but opened no window in {timeout:g} s")
        time.sleep(3 * _TICK)


_INPUTS: dict[str, Callable[..., None]] = {
    "move": Display.move,
    "click": click,
    "drag": drag,
    "scroll": scroll,
    "type": type_text,
    "press": press,
}


def main() -> None:
    folder, verb = sys.argv[1:]
    arguments, display = json.load(sys.stdin.buffer), Display(folder)
    os.makedirs(folder, exist_ok=True)
    if verb == "size":
        size(display)
    elif not display.has_window_manager():
        fail(NOT_RUNNING)
    elif verb == "launch":
        launch(display, **arguments)
    else:
        # One input at a time, or two texts would be mixed.
        fcntl.flock(os.open(folder, os.O_RDONLY), fcntl.LOCK_EX)
        with display.without_repeats():
            _INPUTS[verb](display, **arguments)
        display.sync()


if __name__ == "__main__":
    main()

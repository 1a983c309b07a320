"""The names, descriptions and parameters of the tools that a model gets."""

from __future__ import annotations

import difflib
from collections.abc import Mapping

from sandlot.client.tool_result import ToolResult as ToolResult
from sandlot.client.tool_schema import Dialect as Dialect
from sandlot.client.tool_schema import ToolSpec, choice, flag, number, text, texts
from sandlot.model.errors import InvalidRequest

DEFAULT_SECONDS, _MAX_SECONDS = 120, 3600
_PATH = text("Absolute, or relative to the working folder.")
_FOLDER = text("A folder or a file to look in.", default=".")
_IGNORED = flag("Also looks at what .gitignore leaves out.")
_OFFSET = number("How many results to skip, for the next page.", 9000, 0, default=0)
_PIXELS = 8000

_ALL = (
    ToolSpec(
        "bash",
        "Runs a shell command in the sandbox, without stdin. The folder, variables and functions last"
        " from call to call; the first folder is the working folder. Start a server or a long task"
        " with `background`, and follow it with job. Long output is cut, and says where the rest is.",
        {"command": text("For `bash -c`.")},
        {
            "timeout": number(
                f"Seconds until it is stopped. By default {DEFAULT_SECONDS}, and none in the background.",
                _MAX_SECONDS,
            ),
            "background": flag("Returns at once, with the id of a job."),
        },
    ),
    ToolSpec(
        "job",
        "Gives what a background command has printed since the last look, and whether it has ended."
        " It can first send input, or stop the command. Without an id, lists those that are running.",
        {},
        {
            "id": text("As bash gave it."),
            "input": text("Sent to its stdin as it is, so end a line with a line break."),
            "close_input": flag("Ends its stdin."),
            "kill": flag("Stops it, with all that it has started."),
            "wait": number("Seconds to wait for its end.", _MAX_SECONDS, 0, default=1),
        },
    ),
    ToolSpec(
        "python",
        "Runs Python. Where the sandbox has Jupyter, variables last from call to call, and the last"
        " expression's value and any plots come back. Elsewhere the code runs as a script.",
        {"code": text("Python source.")},
        {"timeout": number("Seconds until it is stopped.", _MAX_SECONDS, default=DEFAULT_SECONDS)},
    ),
    ToolSpec(
        "read_file",
        "Shows a text file with line numbers, a picture, or a folder's entries. A PDF, a spreadsheet,"
        " a Word file or a notebook is shown as text. A long file says at which line it goes on.",
        {"path": _PATH},
        {
            "line": number("The first line to show.", 10**9, default=1),
            "limit": number("How many lines at most.", 10**9, default=2000),
            "column": number("The first character to show, for long lines.", 10**7, default=1),
            "page": number(
                "Shows just this page of a PDF, with its picture, or this sheet.", 10**6
            ),
        },
        read_only=True,
    ),
    ToolSpec(
        "write_file",
        "Makes or replaces a whole text file, and any missing folders. To change part of one, use edit.",
        {"path": _PATH, "content": text("All of the file.")},
        {},
    ),
    ToolSpec(
        "edit",
        "Changes files, and returns the diff. Give `path`, `old` and `new` to replace exact text."
        " For several changes at once, all or none, give `update` instead, with blocks like this:"
        "\n<<<<<<< SEARCH\nold lines\n=======\nnew lines\n"
        ">>>>>>> REPLACE\nA unified diff works too, even with wrong line numbers, and so do"
        " `*** Begin Patch` and the new file with `# ... existing code ...` comments for what stays.",
        {},
        {
            "path": text("The file, unless the update names its own."),
            "old": text("Text that the file has once, without line numbers."),
            "new": text("What takes its place."),
            "replace_all": flag("Replaces the old text wherever it is."),
            "update": text("Blocks, a diff, a patch, or the abridged new file."),
        },
    ),
    ToolSpec(
        "glob",
        "Lists files by name, leaving out what .gitignore does. `*.py` matches at any depth,"
        " `src/**/*.{ts,tsx}` below src, and a folder's name matches all that is in it.",
        {"pattern": text("Written as in .gitignore, and with braces.")},
        {"path": _FOLDER, "ignored": _IGNORED, "offset": _OFFSET},
        read_only=True,
    ),
    ToolSpec(
        "search",
        "Finds code, leaving out what .gitignore does. The mode `ranked` gives the functions and"
        " classes that best suit some words, `text` and `regex` matching lines, `definitions` and"
        " `uses` the places of a name, and `outline` what `path` defines. `deep` has the server's"
        " model, if there is one, look for the places that answer a question.",
        {},
        {
            "query": text("Words, text, a pattern or a name. An outline needs none."),
            "mode": choice(
                "How to look.", "ranked text regex definitions uses outline deep", default="ranked"
            ),
            "path": _FOLDER,
            "glob": text("For text and regex: only files such as `*.{ts,tsx}`, or not `!tests`."),
            "ignore_case": flag("For text and regex."),
            "ignored": flag("For text and regex: also looks at what .gitignore leaves out."),
            "context": number("Lines to show before and after each hit.", 50, 0, default=0),
            "limit": number("How many hits at most.", 1000),
            "offset": _OFFSET,
        },
        read_only=True,
    ),
    ToolSpec(
        "git",
        "Works with a repository. Unlike git in bash, `clone`, `pull` and `push` can sign in with a"
        " secret that the user has given the sandbox. `diff` includes new files, and `commit` takes"
        " every change unless `files` is given.",
        {
            "action": choice(
                "What to do.", "status diff log branches checkout commit clone pull push"
            )
        },
        {
            "path": text("The repository's folder.", default="."),
            "url": text("For clone."),
            "branch": text("For checkout, clone, pull and push. For diff and log, any revision."),
            "create": flag("For checkout: makes the branch."),
            "message": text("For commit."),
            "files": texts("For diff, log and commit."),
            "secret": text("The name of the secret that holds the token."),
        },
    ),
    ToolSpec(
        "lsp",
        "Asks a language server, which knows types and imports. `diagnostics` and `symbols` are about"
        " a file, and the others about the name at a line and column. `rename` changes every use.",
        {
            "action": choice(
                "What to ask.", "diagnostics symbols definition references hover rename"
            ),
            "path": _PATH,
        },
        {
            "line": number("Counted from 1.", 10**9),
            "column": number("Counted from 1, in characters.", 10**9),
            "name": text("For rename: the new name."),
        },
    ),
    ToolSpec(
        "browser",
        "Drives Chromium. Most actions return an outline of the page, with references such as @12, and"
        " any new errors. A page that asks a question waits until `accept` or `dismiss` answers it.",
        {
            "action": choice(
                "What to do.",
                "goto back click hover type press upload wait_for accept dismiss viewport"
                " read html console screenshot evaluate downloads",
            )
        },
        {
            "url": text("For goto. The sandbox's own servers are at http://localhost:PORT."),
            "target": text("An element: a reference, a CSS selector, or text=Words on it."),
            "text": text(
                "What to type, the key to press (Enter, Control+a), a prompt's answer, or JavaScript"
                " to evaluate."
            ),
            "submit": flag("For type: then presses Enter."),
            "paths": texts("For upload: files in the sandbox."),
            "width": number("For viewport.", _PIXELS, 100),
            "height": number("For viewport.", _PIXELS, 100),
            "full_page": flag("For screenshot."),
            "timeout": number("Seconds to wait for an element or a page.", 600, default=15),
        },
    ),
    ToolSpec(
        "computer",
        "Uses the sandbox's desktop, and returns a screenshot after each action. Coordinates are its"
        " pixels, from the top left. `url` gives a link at which the user can watch.",
        {
            "action": choice(
                "What to do.",
                "screenshot click double_click right_click move drag scroll type press launch url",
            )
        },
        {
            "x": number("Where the pointer goes.", _PIXELS, 0),
            "y": number("Where the pointer goes.", _PIXELS, 0),
            "to_x": number("Where a drag ends.", _PIXELS, 0),
            "to_y": number("Where a drag ends.", _PIXELS, 0),
            "direction": choice("For scroll.", "down up left right", default="down"),
            "amount": number("For scroll: notches of the wheel.", 100, default=3),
            "text": text(
                "What to type, the key to press (Enter, Control+a), or a command to launch."
            ),
        },
    ),
    ToolSpec(
        "snapshot",
        "Saves the sandbox's files and running processes, for rollback. Use it before a risky step.",
        {},
        {},
    ),
    ToolSpec(
        "rollback",
        "Turns files and processes back to one of this sandbox's snapshots. Volumes stay as they are.",
        {},
        {"snapshot": text("Its id. By default the newest.")},
    ),
    ToolSpec(
        "preview",
        "Gives a URL, good for an hour, at which the user can open a server that runs in the sandbox.",
        {"port": number("Where the server listens.", 65535)},
        {},
    ),
    ToolSpec(
        "collect",
        "Hands files to the user, as artifacts that outlast the sandbox. Without paths, shows all"
        " changes to the working folder as a patch.",
        {},
        {"paths": texts("Paths or globs, such as out/**.")},
    ),
)
TOOLS: Mapping[str, ToolSpec] = {spec.name: spec for spec in _ALL}
LACKING: Mapping[str, tuple[str, ...]] = {
    **dict.fromkeys(("base", "code", "polyglot", "docker"), ("lsp", "browser", "computer")),
    "browser": ("lsp", "computer"),
    "desktop": ("lsp",),
    "ide": ("browser", "computer"),
}


def for_template(template: str | None) -> list[ToolSpec]:
    """Any template but a built-in one may have anything, and a call says what it lacks."""
    return [spec for spec in _ALL if spec.name not in LACKING.get(template or "", ())]


def find(name: str) -> ToolSpec:
    if name not in TOOLS:
        near = difflib.get_close_matches(str(name), TOOLS, 1)
        hint = f"did you mean {near[0]}?" if near else f"the tools are: {', '.join(TOOLS)}"
        raise InvalidRequest(f"there is no tool {name!r:.80}", hint)
    return TOOLS[name]

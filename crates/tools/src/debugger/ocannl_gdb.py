# Written by ocannl-debug: the `ocannl` commands for gdb. Load it with `source FILE.py`.
"""Passes each command's text to the ocannl-debug runtime in the program, which answers it."""

from __future__ import annotations

import os

import gdb

# The program may have a copy of the runtime, and `ocannl-debug run` preloads another.
LINKS = (
    "((unsigned long *) &ocannl_debug_link_v1)",
    "(*(unsigned long **) &ocannl_debug_preloaded_link_v1)",
)
ANSWER, SITE = 0, 1

COMMANDS = {
    "launch": (
        "Show why the program stopped, and its latest launch with the parameters.\n"
        "At a finding on the cpu backend, also the kernel's line, block and thread."
    ),
    "buffers": "List the live buffers, with their sizes and where they were allocated.",
    "tensor": (
        "Print a buffer as a tensor.\n"
        "Usage: ocannl tensor BUFFER[+BYTES] [TYPE[SHAPE]]\n"
        "BUFFER is a name, a number, an address, or argN of the latest launch.\n"
        "For example: ocannl tensor buf#2 f32[4,256]"
    ),
    "set": (
        "Change a setting that can change while the program runs.\n"
        "Usage: ocannl set KEY VALUE\n"
        "For example: ocannl set stop_before saxpy:3"
    ),
}


def evaluate(expression: str) -> gdb.Value:
    """Evaluates C, whatever the language of the selected frame."""
    gdb.execute(f"with language c -- set $_ocannl = {expression}", to_string=True)
    value = gdb.convenience_variable("_ocannl")
    assert value is not None
    return value


def find_link() -> str | None:
    """The fields of the runtime that serves the program, as a C expression."""
    for link in LINKS:
        try:
            if int(evaluate(f"{link}[{ANSWER}]")):
                return link
        except gdb.error:
            continue
    return None


def text_of(expression: str) -> str:
    # With full debug information, plain `char` is Rust's, which has four bytes.
    return evaluate(f"(unsigned char *) {expression}").string("utf-8", "replace")


def ask(command: str) -> str:
    if not gdb.selected_inferior().pid:
        raise gdb.GdbError("The program is not being run.")
    link = find_link()
    if link is None:
        raise gdb.GdbError("The program has made no driver call through ocannl-debug.")
    literal = "".join(f"\\{byte:03o}" for byte in command.encode())
    try:
        reply = text_of(f'((char *(*)(char *)) {link}[{ANSWER}])("{literal}")')
    except gdb.error as error:
        raise gdb.GdbError(f"gdb could not call into the program: {error}") from None
    if not reply.startswith("+"):
        raise gdb.GdbError(reply[1:])
    return reply[1:]


class Prefix(gdb.Command):
    """Inspect the program's launches and buffers, through ocannl-debug."""

    def __init__(self) -> None:
        super().__init__("ocannl", gdb.COMMAND_DATA, prefix=True)

    def invoke(self, argument: str, from_tty: bool) -> None:
        gdb.execute("help ocannl")


class Subcommand(gdb.Command):
    def __init__(self, name: str, documentation: str) -> None:
        self.name = name
        self.__doc__ = documentation
        super().__init__(f"ocannl {name}", gdb.COMMAND_DATA)

    def invoke(self, argument: str, from_tty: bool) -> None:
        self.dont_repeat()
        gdb.write(ask(f"{self.name} {argument}") + "\n")


def select_users_frame(event: gdb.StopEvent) -> None:
    """At a stop of ours, goes up to the line of the program that made the call."""
    link = find_link()
    site = int(evaluate(f"{link}[{SITE}]")) if link else 0
    if not site or isinstance(event, gdb.BreakpointEvent):
        return
    # Once is enough: the user may step on from here.
    evaluate(f"{link}[{SITE}] = 0")
    path, _, line = text_of(str(site)).rpartition(":")
    frame: gdb.Frame | None = gdb.newest_frame()
    while frame is not None:
        place = frame.find_sal()
        if (
            place.symtab is not None
            and str(place.line) == line
            and os.path.basename(place.symtab.filename) == os.path.basename(path)
        ):
            frame.select()
            gdb.execute("frame")
            break
        frame = frame.older()
    gdb.write("Try `ocannl launch`, `ocannl buffers` or `ocannl tensor BUFFER`.\n")


# A second `source` must not report each stop twice.
if gdb.convenience_variable("_ocannl_loaded") is None:
    gdb.set_convenience_variable("_ocannl_loaded", True)
    Prefix()
    for name, documentation in COMMANDS.items():
        Subcommand(name, documentation)
    gdb.events.stop.connect(select_users_frame)

"""One line on a terminal that says how far long work has come."""

import logging
import sys
import time

INTERVAL = 0.1
LOG = logging.getLogger("dealias")


class Progress:
    def __init__(self) -> None:
        self.stream = sys.stderr
        self.wanted = self.stream is not None and self.stream.isatty()
        self.visible = False
        self.last_shown = time.monotonic()

    def __enter__(self) -> "Progress":
        return self

    def __exit__(self, *_: object) -> None:
        if self.visible:
            self.draw("")

    def show(self, step: str, done: int, total: int) -> None:
        """`total` is 0 if it is not known."""
        if self.wanted and time.monotonic() - self.last_shown >= INTERVAL:
            share = f" of {total / 1e6:.0f} MB ({min(done / total, 1):.0%})" if total else " MB"
            self.draw(f"{step}: {done / 1e6:.0f}{share}")

    def begin(self, step: str) -> None:
        """A stage that will take long. Where there is no terminal, it is logged."""
        if self.wanted:
            self.draw(step)
        else:
            LOG.info("%s", step)

    def count(self, step: str, done: int, total: int, things: str) -> None:
        if self.wanted:
            self.draw(f"{step}: {done} of {total} {things}")

    def announce(self, step: str) -> None:
        """Replaces the figures, if the work has been long enough to show any."""
        if self.visible:
            self.draw(step)

    def draw(self, line: str) -> None:
        self.visible, self.last_shown = True, time.monotonic()
        print(f"\r{line}\033[K", end="", file=self.stream, flush=True)

"""One line on a terminal that says how far long work has come."""

import sys
import time

INTERVAL = 0.1


class Progress:
    def __init__(self) -> None:
        self.wanted = sys.stderr is not None and sys.stderr.isatty()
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

    def announce(self, step: str) -> None:
        """Replaces the figures, if the work has been long enough to show any."""
        if self.visible:
            self.draw(step)

    def draw(self, line: str) -> None:
        self.visible, self.last_shown = True, time.monotonic()
        print(f"\r{line}\033[K", end="", file=sys.stderr, flush=True)

"""Which study is due next."""

import threading
import time

from hepatree.cohort.inbox import Study


class Schedule:
    """Any thread may set a study's time, and one takes them as they fall due."""

    def __init__(self) -> None:
        self._due, self._changed = dict[Study, float](), threading.Condition()

    def set(self, study: Study, seconds: float, only_if_listed: bool = False) -> None:
        with self._changed:
            if study in self._due or not only_if_listed:
                self._due[study] = time.monotonic() + seconds
                self._changed.notify()

    def __contains__(self, study: Study) -> bool:
        return study in self._due

    def take(self) -> Study:
        with self._changed:
            while True:
                study, due = min(self._due.items(), key=lambda item: item[1], default=(None, float("inf")))
                if study and due <= time.monotonic():
                    del self._due[study]
                    return study
                self._changed.wait(min(due - time.monotonic(), 1))  # Windows hears Ctrl+C only between waits.

"""Headless Chromium, driven over a pipe by its DevTools protocol."""

import json
import shutil
import subprocess
from contextlib import contextmanager
from itertools import count

import pytest

_FLAGS = ("--headless", "--no-sandbox", "--disable-gpu", "--disable-background-networking", "--remote-debugging-pipe")
_UNTIL = """new Promise((resolve, reject) => {
  setInterval(() => { if (%s) resolve(true); }, 20);
  setTimeout(() => reject(new Error("timed out")), 30000);
})"""


class Page:
    def __init__(self, process):
        self._process, self._numbers, self._session, self.events = process, count(), {}, []
        target = self.call("Target.createTarget", url="about:blank", width=1400, height=850, newWindow=True)
        self._session = self.call("Target.attachToTarget", flatten=True, **target)
        for domain in ("Page", "Runtime", "Network"):
            self.call(f"{domain}.enable")

    def call(self, method, **params):
        message = {"id": next(self._numbers), "method": method, "params": params, **self._session}
        self._process.stdin.write(json.dumps(message).encode() + b"\0")
        self._process.stdin.flush()
        while (reply := self._read()).get("id") != message["id"]:
            pass
        assert "error" not in reply, reply
        return reply["result"]

    def open(self, path):
        self.events.clear()
        self.call("Page.navigate", url=path.as_uri())
        while not self.seen("Page.domContentEventFired"):
            self._read()

    def seen(self, method):
        return [event["params"] for event in self.events if event.get("method") == method]

    def value(self, expression):
        reply = self.call("Runtime.evaluate", expression=expression, returnByValue=True, awaitPromise=True)
        assert "exceptionDetails" not in reply, reply
        return reply["result"].get("value")

    def wait_until(self, condition):
        self.value(_UNTIL % condition)

    def texts(self, selector):
        return self.value(f"[...document.querySelectorAll({selector!r})].map((each) => each.textContent)")

    def click(self, selector, across=0.5):
        box = self.value(f"document.querySelector({selector!r}).getBoundingClientRect().toJSON()")
        place = {"x": box["x"] + across * box["width"], "y": box["y"] + box["height"] / 2}
        for kind in ("mousePressed", "mouseReleased"):
            self.call("Input.dispatchMouseEvent", type=kind, button="left", clickCount=1, **place)

    def _read(self):
        text = bytearray()
        while (byte := self._process.stdout.read(1)) != b"\0":
            assert byte, "Chromium has ended"
            text += byte
        self.events.append(json.loads(text))
        return self.events[-1]


@contextmanager
def chromium(profile):
    if not (program := shutil.which("chromium") or shutil.which("google-chrome")):
        pytest.skip("Chromium is not installed")
    # It takes commands on file descriptor 3, and answers on 4.
    line = ["sh", "-c", 'exec "$@" 3<&0 4>&1 >/dev/null 2>&1', "sh", program, *_FLAGS, f"--user-data-dir={profile}"]
    with subprocess.Popen(line, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        try:
            yield Page(process)
        finally:
            process.terminate()

"""Drives headless Chromium through its debugging pipe, which needs no package and no port."""

import contextlib
import json
import os
import select
import shutil
import signal
import subprocess
import tempfile
import unittest

from .support import TIMEOUT

_NAMES = ("google-chrome", "chromium", "chromium-browser")
CHROMIUM = next(filter(None, map(shutil.which, _NAMES)), None)

needs_chromium = unittest.skipUnless(CHROMIUM, f"none of {', '.join(_NAMES)} is installed")

# Chromium reads descriptor 3 and writes descriptor 4.
_WITH_PIPES = ("sh", "-c", 'exec "$@" 3<&0 4>&1 </dev/null >/dev/null 2>&1', "sh")
_FLAGS = (
    "--headless",
    "--remote-debugging-pipe",
    "--no-sandbox",  # it cannot start as root, or in most containers
    "--disable-gpu",
    "--disable-dev-shm-usage",
    "--disable-background-networking",
    "--disable-component-update",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND",
    "--hide-scrollbars",
)
_TWO_FRAMES = "new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(done)))"


class Browser:
    """One tab."""

    def __init__(self):
        self._profile = tempfile.mkdtemp()
        self._process = subprocess.Popen(
            [*_WITH_PIPES, CHROMIUM, *_FLAGS, f"--user-data-dir={self._profile}"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            bufsize=0,
            start_new_session=True,
        )
        self._unread = b""
        self._events = []
        self._session = {}
        try:
            tab = self.call("Target.createTarget", url="about:blank")
            self._session = self.call("Target.attachToTarget", **tab, flatten=True)
            for domain in ("Page", "Runtime", "Log", "Network"):
                self.call(f"{domain}.enable")
        except BaseException:
            self.close()
            raise

    def close(self):
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self._process.pid, signal.SIGKILL)
        self._process.communicate()
        shutil.rmtree(self._profile, ignore_errors=True)

    def call(self, method, **parameters):
        request = {"id": 1, "method": method, "params": parameters, **self._session}
        self._process.stdin.write(json.dumps(request).encode() + b"\0")
        while "id" not in (message := self._receive()):
            self._events.append(message)
        if "error" in message:
            raise RuntimeError(f"{method}: {message['error']}")
        return message["result"]

    def open(self, path, width=1280, height=900):
        metrics = {"width": width, "height": height, "deviceScaleFactor": 1, "mobile": False}
        self.call("Emulation.setDeviceMetricsOverride", **metrics)
        self._events.clear()
        self.call("Page.navigate", url=path.as_uri())
        while not self._seen("Page.loadEventFired"):
            self._events.append(self._receive())
        self.evaluate(_TWO_FRAMES)

    def evaluate(self, expression):
        reply = self.call(
            "Runtime.evaluate", expression=expression, returnByValue=True, awaitPromise=True
        )
        if "exceptionDetails" in reply:
            raise AssertionError(f"{expression}: {reply['result'].get('description')}")
        return reply["result"].get("value")

    def each(self, selector, expression):
        """The value of an expression in `node`, for every element that matches."""
        nodes = f"[...document.querySelectorAll({json.dumps(selector)})]"
        return self.evaluate(f"{nodes}.map((node) => {expression})")

    def texts(self, selector):
        return self.each(selector, "node.textContent")

    def hover(self, selector, text=""):
        """Moves the mouse to the first match that holds `text`, and returns where that is."""
        place = self.evaluate(
            f"""{{
              const node = [...document.querySelectorAll({json.dumps(selector)})]
                .find((each) => each.textContent.includes({json.dumps(text)}));
              node.scrollIntoView({{ block: "center" }});
              const box = node.getBoundingClientRect();
              ({{ x: box.x + box.width / 2, y: box.y + box.height / 2 }});
            }}"""
        )
        self.evaluate(_TWO_FRAMES)
        self.call("Input.dispatchMouseEvent", type="mouseMoved", **place)
        return place

    def click(self, selector, text=""):
        place = self.hover(selector, text)
        for kind in ("mousePressed", "mouseReleased"):
            self.call("Input.dispatchMouseEvent", type=kind, button="left", clickCount=1, **place)
        self.evaluate(_TWO_FRAMES)

    def problems(self):
        """Exceptions, and complaints such as a refusal by the content security policy."""
        return self._seen("Runtime.exceptionThrown") + self._seen("Log.entryAdded")

    def requests(self):
        return [event["request"]["url"] for event in self._seen("Network.requestWillBeSent")]

    def _seen(self, method):
        return [event["params"] for event in self._events if event["method"] == method]

    def _receive(self):
        pipe = self._process.stdout
        while b"\0" not in self._unread:
            chunk = pipe.read(1 << 20) if select.select([pipe], [], [], TIMEOUT)[0] else b""
            if not chunk:
                raise RuntimeError(f"{CHROMIUM} stopped answering")
            self._unread += chunk
        message, _, self._unread = self._unread.partition(b"\0")
        return json.loads(message)

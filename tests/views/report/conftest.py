"""Chromium and Firefox, without a window or a network, driven as a user drives them."""

import json
import os
import shutil
import subprocess
import time
from base64 import b64decode
from contextlib import contextmanager

import pytest
from websockets.sync.client import connect

A4 = {"width": 21.0, "height": 29.7}  # In cm.


def awaited(find, failure):
    """The first true result of `find`."""
    for _ in range(1200):
        if found := find():
            return found
        time.sleep(0.05)
    pytest.fail(failure)


class Browser:
    """What is the same in both. Their protocols differ, but both are JSON over a local socket."""

    def __init__(self, socket, downloads):
        self._socket, self._downloads, self._session, self.events = socket, downloads, {}, []

    def call(self, method, **parameters):
        message = {"id": 1, "method": method, "params": parameters, **self._session}
        self._socket.send(json.dumps(message))
        while "id" not in (answer := json.loads(self._socket.recv(60))):
            self.events.append(answer)
        assert "result" in answer and "exceptionDetails" not in answer["result"], answer
        return answer["result"]

    def heard(self, *methods):
        return [event["params"] for event in self.events if event["method"] in methods]

    def open(self, path, width=1200):
        self.events.clear()
        self._page = path.as_uri()
        self.visit(self._page, width, 800)
        ready = "document.getElementById('reading')?.textContent ?? ''"
        awaited(lambda: self.complaints or self(ready), "the page shows nothing")
        assert not self.complaints

    @property
    def requests(self):
        """Those for anything but the page itself."""
        sent = self.heard("Network.requestWillBeSent", "network.beforeRequestSent")
        addresses = (one["request"]["url"] for one in sent)
        return [url for url in addresses if url != self._page and not url.startswith("data:")]

    def text(self, selector):
        return self(f"document.querySelector({selector!r}).textContent")

    def box(self, selector):
        return self(f"document.querySelector({selector!r}).getBoundingClientRect().toJSON()")

    def click(self, selector, across=0.5, down=0.5):
        self(f"document.querySelector({selector!r}).scrollIntoView({{block: 'center'}})")
        box = self.box(selector)
        self.click_at(box["x"] + across * box["width"], box["y"] + down * box["height"])

    def saved(self, button):
        """The file that a button saves."""
        for old in self._downloads.iterdir():
            old.unlink()
        self.click(button)

        def finished():
            files = list(self._downloads.iterdir())
            whole = len(files) == 1 and files[0].suffix in (".csv", ".png")
            return whole and files[0].stat().st_size and files[0]

        return awaited(finished, "nothing was saved")


class Chromium(Browser):
    """Through its debugging protocol."""

    programs = "chromium", "chromium-browser"

    @staticmethod
    def arguments(profile, downloads):
        flags = (
            "--headless --disable-gpu --disable-quic --no-first-run --disable-sync "
            "--disable-background-networking --disable-component-update --no-proxy-server "
            "--remote-debugging-port=0" + " --no-sandbox" * (os.geteuid() == 0)
        )
        return [
            *flags.split(),
            "--host-resolver-rules=MAP * ~NOTFOUND",
            f"--user-data-dir={profile}",
        ]

    @staticmethod
    def address(profile):
        file = profile / "DevToolsActivePort"
        words = file.read_text().split() if file.exists() else []
        return len(words) == 2 and "ws://127.0.0.1:{}{}".format(*words)

    def start(self):
        self.call(
            "Browser.setDownloadBehavior", behavior="allow", downloadPath=f"{self._downloads}"
        )
        target = self.call("Target.createTarget", url="about:blank")
        self._session = self.call("Target.attachToTarget", flatten=True, **target)
        for domain in "Page", "Network", "Runtime", "Log":
            self.call(f"{domain}.enable")

    def __call__(self, script):
        answer = self.call("Runtime.evaluate", expression=script, returnByValue=True)
        return answer["result"].get("value")

    def visit(self, url, width, height):
        screen = {"width": width, "height": height, "deviceScaleFactor": 1, "mobile": width < 500}
        self.call("Emulation.setDeviceMetricsOverride", **screen)
        self.call("Page.navigate", url=url)

    @property
    def complaints(self):
        return self.heard(
            "Runtime.exceptionThrown", "Log.entryAdded", "Page.javascriptDialogOpening"
        )

    def click_at(self, x, y):
        for kind in "mousePressed", "mouseReleased":
            self.call("Input.dispatchMouseEvent", type=kind, button="left", clickCount=1, x=x, y=y)

    def press(self, key):
        code = {"Tab": 9, "Home": 36, "ArrowLeft": 37, "ArrowUp": 38, "ArrowRight": 39}[key]
        for kind in "rawKeyDown", "keyUp":
            self.call("Input.dispatchKeyEvent", type=kind, key=key, windowsVirtualKeyCode=code)

    def printed(self):
        inches = {f"paper{side.title()}": length / 2.54 for side, length in A4.items()}
        return b64decode(self.call("Page.printToPDF", **inches)["data"])


class Firefox(Browser):
    """Through WebDriver BiDi."""

    programs = "firefox-esr", "firefox"

    @staticmethod
    def arguments(profile, downloads):
        preferences = {
            "browser.download.folderList": 2,
            "browser.download.dir": str(downloads),
            "browser.download.alwaysOpenPanel": False,
            "network.dns.disabled": True,
            "network.proxy.type": 0,
        }
        lines = (f'user_pref("{name}", {json.dumps(v)});\n' for name, v in preferences.items())
        (profile / "user.js").write_text("".join(lines))
        return ["--headless", "--offline", "--remote-debugging-port=0", "--profile", profile]

    @staticmethod
    def address(profile):
        file = profile / "WebDriverBiDiServer.json"
        text = file.read_text() if file.exists() else ""
        return text and "ws://127.0.0.1:{ws_port}/session".format(**json.loads(text))

    def start(self):
        self.call("session.new", capabilities={})
        self._tab = {"context": self.call("browsingContext.create", type="tab")["context"]}
        events = "log.entryAdded", "browsingContext.userPromptOpened", "network.beforeRequestSent"
        self.call("session.subscribe", events=events, contexts=[*self._tab.values()])

    def __call__(self, script):
        expression = f"JSON.stringify(({script}) ?? null)"
        answer = self.call(
            "script.evaluate", expression=expression, target=self._tab, awaitPromise=False
        )
        return json.loads(answer["result"]["value"])

    def visit(self, url, width, height):
        viewport = {"width": width, "height": height}
        self.call("browsingContext.setViewport", viewport=viewport, **self._tab)
        self.call("browsingContext.navigate", url=url, wait="complete", **self._tab)

    @property
    def complaints(self):
        return self.heard("log.entryAdded", "browsingContext.userPromptOpened")

    def _act(self, device, *actions):
        source = {"type": device, "id": device, "actions": actions}
        self.call("input.performActions", actions=[source], **self._tab)

    def click_at(self, x, y):
        presses = ({"type": kind, "button": 0} for kind in ("pointerDown", "pointerUp"))
        self._act("pointer", {"type": "pointerMove", "x": x, "y": y}, *presses)

    def press(self, key):
        code = {"Tab": 4, "Home": 17, "ArrowLeft": 18, "ArrowUp": 19, "ArrowRight": 20}[key]
        self._act("key", *({"type": k, "value": chr(0xE000 + code)} for k in ("keyDown", "keyUp")))

    def printed(self):
        return b64decode(self.call("browsingContext.print", page=A4, **self._tab)["data"])


@contextmanager
def running(kind, folder):
    program = next(filter(None, map(shutil.which, kind.programs)), None)
    if not program or os.name != "posix":
        pytest.skip(f"no {kind.__name__} is on PATH")
    for path in (profile := folder / "profile"), (downloads := folder / "downloads"):
        path.mkdir()
    line = [program, *kind.arguments(profile, downloads)]
    with subprocess.Popen(line, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        try:
            address = awaited(lambda: kind.address(profile), f"{kind.__name__} does not start")
            with connect(address, proxy=None, max_size=None, ping_interval=None) as socket:
                browser = kind(socket, downloads)
                browser.start()
                yield browser
        finally:
            process.terminate()


BROWSERS = [pytest.param(kind, marks=pytest.mark.slow) for kind in (Chromium, Firefox)]


@pytest.fixture(scope="module", params=BROWSERS)
def browser(request, tmp_path_factory):
    with running(request.param, tmp_path_factory.mktemp("browser")) as opened:
        yield opened

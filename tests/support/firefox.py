"""Drives headless Firefox through Marionette, on loopback, as browser.py does Chromium."""

import base64
import json
import os
import socket
import subprocess

from harness import wait_until

PREFERENCES = {
    "marionette.port": 0,
    "devtools.console.stdout.content": True,
    "ui.systemUsesDarkTheme": 0,
    # All the rest keeps it off the network.
    "network.dns.disabled": True,
    "network.trr.mode": 5,
    "network.captive-portal-service.enabled": False,
    "network.connectivity-service.enabled": False,
    "app.update.enabled": False,
    "app.normandy.enabled": False,
    "extensions.update.enabled": False,
    "extensions.systemAddon.update.enabled": False,
    "extensions.getAddons.cache.enabled": False,
    "media.gmp-manager.updateEnabled": False,
    "datareporting.policy.dataSubmissionEnabled": False,
    "datareporting.healthreport.uploadEnabled": False,
    "toolkit.telemetry.enabled": False,
    "telemetry.fog.test.localhost_port": -1,
    "browser.safebrowsing.malware.enabled": False,
    "browser.safebrowsing.phishing.enabled": False,
    "browser.region.network.url": "",
    "browser.newtabpage.enabled": False,
    "browser.startup.page": 0,
    "dom.push.connection.enabled": False,
    "services.settings.server": "data:,#remote-settings-dummy/v1",
}
# As WebDriver numbers them.
KEYS = {"Enter": "\ue006", "Shift": "\ue008", "Escape": "\ue00c", "ArrowLeft": "\ue012",
        "ArrowUp": "\ue013"}


class Firefox:
    requests = None  # Marionette does not tell

    def __init__(self, folder):
        folder.mkdir(exist_ok=True)
        lines = (f"user_pref({json.dumps(pair)[1:-1]});\n" for pair in PREFERENCES.items())
        (folder / "user.js").write_text("".join(lines))
        self.log = folder / "console.txt"
        # With the second of these, it ends rather than connect to another machine.
        variables = {"HOME": str(folder), "MOZ_DISABLE_NONLOCAL_CONNECTIONS": "1",
                     "MOZ_CRASHREPORTER_DISABLE": "1"}
        with self.log.open("wb") as log:
            self.process = subprocess.Popen(
                ["firefox-esr", "--headless", "--marionette", "--no-remote", "--profile", folder],
                stdin=subprocess.DEVNULL, stdout=log, stderr=log, env=os.environ | variables)
        try:
            port = folder / "MarionetteActivePort"
            wait_until(lambda: port.exists() and port.read_text(), "Firefox", 180)
            with socket.create_connection(("127.0.0.1", int(port.read_text())), 180) as connection:
                self.stream = connection.makefile("rwb")
            self.receive()
            self.call("WebDriver:NewSession")
        except BaseException:
            self.process.kill()
            raise

    def close(self):
        try:
            self.call("Marionette:Quit")
            self.stream.close()
            self.process.wait(60)
        finally:
            self.process.kill()

    @property
    def complaints(self):
        lines = self.log.read_text(errors="replace").splitlines()
        return [line for line in lines if "error: file://" in line]

    def receive(self):
        size = b""
        while not size.endswith(b":"):
            more = self.stream.read(1)
            assert more, f"Firefox has ended: {self.log.read_text()}"
            size += more
        return json.loads(self.stream.read(int(size[:-1])))

    def call(self, command, **parameters):
        message = json.dumps([0, 1, command, parameters]).encode()
        self.stream.write(b"%d:%s" % (len(message), message))
        self.stream.flush()
        _, _, error, result = self.receive()
        assert error is None, error
        return result

    def open(self, path, size=None, scale=1, fragment=""):
        assert scale == 1
        self.call("WebDriver:Navigate", url="about:blank")
        if size:
            frame = self.evaluate("[outerWidth - innerWidth, outerHeight - innerHeight]")
            self.call("WebDriver:SetWindowRect", width=size[0] + frame[0],
                      height=size[1] + frame[1])
        self.call("WebDriver:Navigate", url=path.as_uri() + fragment)

    def evaluate(self, script):
        return self.call("WebDriver:ExecuteScript", script=f"return {script}", args=[])["value"]

    def act(self, kind, *actions):
        source = {"type": kind, "id": kind, "actions": actions}
        self.call("WebDriver:PerformActions", actions=[source])

    def click(self, x, y):
        self.drag((x, y), (x, y))

    def drag(self, start, end, modifiers=0):
        """The one modifier that it knows is Shift."""
        moves = [{"type": "pointerMove", "x": round(x), "y": round(y)} for x, y in (start, end)]
        if modifiers:
            self.act("key", {"type": "keyDown", "value": KEYS["Shift"]})
        self.act("pointer", moves[0], {"type": "pointerDown", "button": 0}, moves[1],
                 {"type": "pointerUp", "button": 0})
        self.call("WebDriver:ReleaseActions")

    def press(self, *keys):
        self.act("key", *({"type": kind, "value": KEYS.get(key, key)}
                          for key in keys for kind in ("keyDown", "keyUp")))

    def screenshot(self, path):
        picture = self.call("WebDriver:TakeScreenshot", full=False)["value"]
        path.write_bytes(base64.b64decode(picture))

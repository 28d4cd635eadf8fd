"""A machine in a scratch folder, on which the guides' commands and the shipped files run.

Paths are moved into the folder, and addresses to a loopback address of its own. A stand-in for
systemd starts, reloads and stops a service as its unit says, but does not sandbox it.
"""

import os
import re
import shlex
import signal
import socket
import subprocess
import threading
from contextlib import ExitStack
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from string import Template

ROOT = Path(__file__).parents[2]
_SYSTEM_PATH = re.compile(r"(?<![\w/.])/(?=(opt|etc|var/lib|run)/)")
_KEPT = ("PATH", "LANG", "TMPDIR", "OMP_NUM_THREADS", "OMP_WAIT_POLICY", "OPENBLAS_NUM_THREADS")


def commands(page):
    """The page's blocks of shell commands."""
    text = (ROOT / "docs" / page).read_text("utf-8")
    return re.findall(r"^```sh\n(.*?)^```", text, re.M | re.S)


def read_unit(*texts):
    """The last value of each key."""
    return dict(re.findall(r"^(\w+)=(.*)", "\n".join(texts).replace("\\\n", " "), re.M))


class Host(ExitStack):
    def __init__(self, root, checkout=ROOT):
        super().__init__()
        self.root, self.checkout = root, checkout
        self.address = "127." + ".".join(map(str, (os.getpid() + (1 << 22)).to_bytes(3)))
        self.ports = {usual: self._reserve_port() for usual in (10200, 7860)}
        self.uri = f"tcp://{self.address}:{self.ports[10200]}"
        self.http = f"http://{self.address}:{self.ports[7860]}"
        self.data = root / "var/lib/wyoming-vibevoice"
        self.services, self.exits = {}, []
        for folder in ("bin", "etc/systemd/system", "etc/haproxy", "run/haproxy", self.data):
            (root / folder).mkdir(parents=True)
        self.env = {name: os.environ[name] for name in _KEPT if name in os.environ}
        self.env |= {"HOME": str(root), "HF_ENDPOINT": "offline://hub"}
        self.env["PATH"] = f"{root}/bin:{self.env['PATH']}:/usr/sbin"
        self.stand_in("sudo", '[ "$1" != -u ] || shift 2\nexec "$@"')
        self.stand_in("useradd", f'echo "${{@: -1}}" >>{root}/users')
        self.stand_in("journalctl", f'tail "$3" "$4" "{root}/$2.log"')
        self.stand_in("systemctl", f'exec curl -fsS -d "$*" {self._take_orders()}')

    def stand_in(self, program, script):
        (path := self.root / "bin" / program).write_text(f"#!/usr/bin/env bash\n{script}\n")
        path.chmod(0o755)

    def moved(self, text):
        text = _SYSTEM_PATH.sub(f"{self.root}/", text)
        text = re.sub(r":(10200|7860)\b", lambda port: f":{self.ports[int(port[1])]}", text)
        return re.sub(r"\b(127\.0\.0\.1|0\.0\.0\.0)\b", self.address, text)

    def run(self, block, **env):
        done = subprocess.run(
            ["bash", "-e", "-o", "pipefail", "-c", self.moved(block)],
            cwd=self.checkout,
            env=self.env | env,
            capture_output=True,
            text=True,
        )
        assert done.returncode == 0, "\n".join([block, done.stdout, done.stderr, self.log()])
        return done.stdout

    def log(self, name="*"):
        return "".join(path.read_text("utf-8") for path in self.root.glob(f"{name}.log"))

    def launch(self, name, command, **env):
        with (self.root / f"{name}.log").open("ab") as log:
            process = self.services[name] = subprocess.Popen(
                command, cwd=self.root, env=self.env | env, stdout=log, stderr=log
            )
        self.callback(process.wait)
        self.callback(process.kill)
        return process

    def start(self, name):
        if name == "haproxy":
            return self._start_haproxy()
        unit = self._unit(name)
        env = dict(pair.split("=") for pair in unit.get("Environment", "").split())
        return self.launch(name, shlex.split(Template(unit["ExecStart"]).substitute(env)), **env)

    def stop(self, name):
        if process := self.services.pop(name, None):
            process.send_signal(signal.Signals[self._unit(name)["KillSignal"]])
            self.exits.append(process.wait())

    def _systemctl(self, verb, *words):
        for name in (word for word in words if word != "--now"):
            if verb == "reload":
                order = self._unit(name)["ExecReload"].removeprefix("/bin/")  # the shell has one
                self.run(order, MAINPID=str(self.services[name].pid))
            else:
                assert verb == "restart" or (verb == "enable" and "--now" in words)
                self.stop(name)
                self.start(name)

    def _unit(self, name):
        folder, instance = self.root / "etc/systemd/system", name.partition("@")[2]
        file = f"{name.removesuffix(instance)}.service"
        paths = [folder / file, *folder.glob(f"{file}.d/*.conf")]
        return read_unit(*(self.moved(p.read_text().replace("%i", instance)) for p in paths))

    def _start_haproxy(self):
        # The socket's path is relative, since it may have only 100 characters.
        text = (self.root / "etc/haproxy/haproxy.cfg").read_text().replace(" /run/", " unix@run/")
        text = re.sub(r"^ +(user|group) .*", "", text, flags=re.M)  # only root may change them
        (self.root / "moved.cfg").write_text(self.moved(text))
        return self.launch("haproxy", ["haproxy", "-db", "-f", "moved.cfg"])

    def _reserve_port(self):
        """Bound but not listening: a server can take it, and the system gives it to nobody else."""
        holder = self.enter_context(socket.socket())
        holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        holder.bind((self.address, 0))
        return holder.getsockname()[1]

    def _take_orders(self):
        systemctl = self._systemctl

        class Orders(BaseHTTPRequestHandler):
            def do_POST(self):
                systemctl(*self.rfile.read(int(self.headers["Content-Length"])).decode().split())
                self.send_response_only(204)
                self.end_headers()

        server = self.enter_context(HTTPServer(("127.0.0.1", 0), Orders))
        threading.Thread(target=server.serve_forever, daemon=True).start()
        self.callback(server.shutdown)
        return f"http://127.0.0.1:{server.server_port}"

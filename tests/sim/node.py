"""The Node process that hosts the wrapper. One serves any number of seeds."""

import json
import subprocess
from pathlib import Path

from tests.support.toolchain import environment


class Node:
    def __enter__(self):
        command = ["node", "--single-threaded", Path(__file__).with_name("host.js")]
        pipe = subprocess.PIPE
        self._process = subprocess.Popen(command, stdin=pipe, stdout=pipe, env=environment())
        self._modules = {}
        return self

    def __exit__(self, *error):
        self._process.__exit__(*error)

    def send(self, now, *event):
        self._process.stdin.write(json.dumps([now, *event]).encode() + b"\n")
        self._process.stdin.flush()
        line = self._process.stdout.readline()
        if not line:
            raise RuntimeError("Node has exited; its error is on stderr.")
        return json.loads(line)

    def begin(self, source):
        """Forgets the previous seed, and loads `source`."""
        self.send(0, "reset")
        return self.load(source)

    def load(self, source):
        """Returns the name under which it is loaded."""
        if source not in self._modules:
            self._modules[source] = len(self._modules)
            self.send(0, "load", self._modules[source], source)
        return self._modules[source]

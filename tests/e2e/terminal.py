"""Runs a program on a pseudo-terminal of its own, as its controlling terminal."""

import os
import re
import select
import subprocess
import termios

from conftest import PATIENCE_SECONDS


class Terminal:
    def __init__(self, command, env, **options):
        self.master, self.slave = os.openpty()
        self.modes_at_start = self.modes()
        self.seen, self.matched = b"", 0
        streams = {"stdin": self.slave, "stdout": self.slave, "stderr": self.slave}
        command = ["env", "--default-signal", "setsid", "--ctty", *map(str, command)]  # Under nohup too.
        self.process = subprocess.Popen(command, env={"TERM": "xterm"} | env, **streams | options)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()
        os.close(self.master)
        os.close(self.slave)

    def modes(self):
        return termios.tcgetattr(self.master)

    def send(self, keys):
        data = keys if isinstance(keys, bytes) else keys.encode()
        while data:
            readable, writable, _ = select.select([self.master], [self.master], [], PATIENCE_SECONDS)
            assert readable or writable, self.seen
            if readable:
                self.read(0)
            else:
                data = data[os.write(self.master, data[:256]) :]

    def read(self, patience):
        is_ready = bool(select.select([self.master], [], [], patience)[0])
        if is_ready:
            self.seen += os.read(self.master, 65536)
        return is_ready

    def expect(self, pattern):
        """The next match of a regular expression in the output."""
        while not (match := re.compile(pattern.encode()).search(self.seen, self.matched)):
            assert self.read(PATIENCE_SECONDS), self.seen[self.matched :]
        self.matched = match.end()
        return match

    def wait(self):
        """The exit status, once all output is in `seen`."""
        status = self.process.wait(PATIENCE_SECONDS)
        while self.read(0):
            pass
        return status

"""Ctrl-C at a known moment."""

import pytest

import kvd1


class StopAfterOneBatch(kvd1.Observer):
    def progress(self, task, done, total):
        raise KeyboardInterrupt


def interrupt(project, command):
    with pytest.raises(KeyboardInterrupt):
        getattr(
            kvd1.Migration(project.folder / "kvd1.toml", observer=StopAfterOneBatch()), command
        )()

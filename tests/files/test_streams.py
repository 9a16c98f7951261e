"""Full disks, closed streams, and input that is made to be costly."""

import json
import os
import resource
import subprocess
import sys

import pytest

from tests.support.project import KVD1, record, sessions


def shell(project, line, **options):
    script = f'set -o pipefail; "$@" {line}'
    env = {name: text for name, text in os.environ.items() if name != "KVD1_TRACEBACK"}
    done = subprocess.run(
        ["bash", "-c", script, "bash", *KVD1],
        cwd=project.folder,
        env=env,
        capture_output=True,
        text=True,
        check=False,
        **options,
    )
    assert "Traceback" not in done.stderr
    assert "bug" not in done.stderr
    return done


def test_a_full_disk_for_the_output_is_said_and_the_work_is_done(project):
    done = shell(project.dump(sessions(3)).spec(), "copy > /dev/full")
    assert (done.returncode, "No space left" in done.stderr) == (3, True)
    assert project.sql("SELECT count(*) FROM sessions") == [(3,)]


@pytest.mark.parametrize("streams", ["<&-", ">&-", "2>&-", "2> /dev/full", "--json | true"])
def test_a_closed_stream_does_not_change_the_exit_code(project, streams):
    assert shell(project.dump(sessions(3)).spec(), f"copy {streams}").returncode == 0
    assert project.sql("SELECT count(*) FROM sessions") == [(3,)]


def test_a_full_disk_for_scratch_is_a_failed_store(project):
    project.dump([record(f"session:u:{n}", {"note": "x" * 100_000}) for n in range(300)]).spec()

    def small_disk():
        resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))

    done = shell(project, "plan", preexec_fn=small_disk)
    assert (done.returncode, "TMPDIR" in done.stderr) == (3, True), done.stderr


def test_a_spec_of_thousands_of_columns_is_refused_before_they_are_resolved(project):
    columns = "".join(f'c{n} = "text"\n' for n in range(15_000))
    project.dump(sessions(1)).spec(
        f'[families.a]\nkey = "a:{{id}}"\n[families.a.columns]\n{columns}'
    )
    assert "at most 100" in project.run("plan", expect=2).err


@pytest.mark.parametrize("command", ["plan", "init --kv kv.json --force"])
def test_a_huge_value_of_tiny_arrays_is_never_parsed(project, command):
    value = json.dumps({"messages": [[]] * 8_000_000}, separators=(",", ":"))
    project.dump([record("session:u:1", value)]).spec()
    # In a process of its own, whose only child is kvd1.
    peak = (
        "import resource, subprocess, sys; subprocess.run(sys.argv[1:]);"
        "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    )
    words = [sys.executable, "-c", peak, *KVD1, *command.split()]
    done = subprocess.run(words, cwd=project.folder, capture_output=True, text=True, check=True)
    assert "Next:" in done.stdout
    assert int(done.stdout.split()[-1]) < 450_000  # kB; parsed, it takes over 700 MB

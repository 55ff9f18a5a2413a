import functools
import subprocess
import sys
import tempfile

import pytest


@functools.cache
def offers_mounts():
    """Asked without the guard's code, so that a broken guard fails and isn't skipped."""
    probe = "unshare -Urnm sh -c 'mkdir l u w; mount -t overlay x -o lowerdir=l,upperdir=u,workdir=w,userxattr l'"
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        return subprocess.run(probe, shell=True, cwd=folder, capture_output=True).returncode == 0


def offers_landlock(version):
    import ctypes

    return sys.platform == "linux" and ctypes.CDLL(None).syscall(444, None, 0, 1) >= version


def guarded_by(project, guard):
    """`guard` is "mounts", "landlock" as on GitHub's runners, "seccomp" as on an old Linux, or "audit" as on macOS."""
    if (guard == "mounts" and not offers_mounts()) or (guard == "landlock" and not offers_landlock(4)):
        pytest.skip(f"this system has no {guard}")
    project.bare_env["SEALTRAIL_GUARD"] = guard
    return project


@pytest.fixture
def home(project, tmp_path):
    """A home folder of the test's own."""
    (folder := tmp_path / "home").mkdir()
    project.env["HOME"] = project.bare_env["HOME"] = str(folder)
    return folder

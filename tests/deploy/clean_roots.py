"""The quickstart, the package and the Dockerfile's steps, each in a fresh minimal system.

Too slow for tests/run. As root, with mmdebstrap and qemu-system-x86 installed:

    pytest tests/deploy/clean_roots.py

The systems are of this machine's distribution, from its own package sources, and have no CUDA.
"""

import functools
import glob
import json
import os
import platform
import shlex
import shutil
import subprocess
from pathlib import Path

import pytest

from daemons import ROOT
from deployed import assert_encodes_the_digits, dockerfile_stages, run, running, wait_until

RELEASE = platform.freedesktop_os_release()
HOUR = 3600
JOB = "encode /usr/share/qenc/examples/digits.csv --exclude label -e amplitude -o /tmp/states.npy"

ENTER = """set -e
mount -t proc proc "$1/proc"
mount -t tmpfs tmpfs "$1/dev/shm"
[ -z "$2" ] || mount --bind "$2" "$1/run/qenc"
shift 2
exec "$@"
"""


class Root:
    """A system in a folder, with the settings that a container image would have."""

    def __init__(self, path):
        self.path = path
        self.user, self.workdir = "0:0", "/"
        self.environment = {"PATH": "/usr/sbin:/usr/bin", "DEBIAN_FRONTEND": "noninteractive"}

    def __truediv__(self, name):
        return self.path / name.lstrip("/")

    def command(self, *words, sockets=""):
        """The command line that runs these words inside, as pid 1."""
        unshare = ("unshare", "--pid", "--ipc", "--mount", "--fork", "--kill-child")
        chroot = ("chroot", f"--userspec={self.user}", self.path)
        chroot += ("setpriv", "--pdeathsig", "KILL")  # a change of user undoes --kill-child
        variables = [f"{name}={value}" for name, value in self.environment.items()]
        env = ("env", "--ignore-environment", f"--chdir={self.workdir}", *variables)
        return (*unshare, "sh", "-c", ENTER, "sh", self.path, sockets, *chroot, *env, *words)

    def shell(self, script):
        return run(*self.command("sh", "-ec", script), timeout=HOUR, stdin=subprocess.DEVNULL)

    def install(self, *packages):
        self.shell(
            f"apt-get update; apt-get install -y --no-install-recommends {' '.join(packages)}"
        )


@pytest.fixture(scope="module")
def work(tmp_path_factory):
    folder = tmp_path_factory.mktemp("roots")
    yield folder
    run("rm", "-rf", "--one-file-system", folder, timeout=HOUR)


@pytest.fixture(scope="module")
def checkout(work):
    """The working tree as a clone would have it."""
    names = run("git", "ls-files", "--cached", "--others", "--exclude-standard", cwd=ROOT)
    (work / "checkout").mkdir()
    run("cp", "--parents", "--preserve=mode", *names.splitlines(), work / "checkout", cwd=ROOT)
    return work / "checkout"


@pytest.fixture(scope="module")
def new_root(work):
    """new_root(name) is a fresh system, and new_root(name, other) a copy of that one."""
    line = "deb $(REPO_URI) $(RELEASE) $(COMPONENT)"
    origin = f"Origin: {RELEASE['ID'].title()}"
    sources = run("apt-get", "indextargets", "--format", line, origin).splitlines()
    assert sources, "run apt-get update first"
    base = Root(work / "base")
    suite = RELEASE["VERSION_CODENAME"]
    run("mmdebstrap", "--variant=apt", suite, base.path, *sorted(set(sources)), timeout=HOUR)
    shutil.copy("/etc/hosts", base / "etc")
    if certificates := os.getenv("PIP_CERT"):
        shutil.copy(certificates, base / "etc/pip.pem")
        base.environment["PIP_CERT"] = "/etc/pip.pem"

    def copy(name, other=base):
        root = Root(work / name)
        root.user, root.workdir, root.environment = other.user, other.workdir, {**other.environment}
        run("cp", "--archive", other.path, root.path, timeout=HOUR)
        return root

    return copy


@pytest.fixture(scope="module")
def image(new_root, checkout):
    """image(target) follows the Dockerfile, with a fresh system in place of the base image."""
    stages = dockerfile_stages()

    def copy(root, *words):
        *patterns, target = words
        source = checkout
        if patterns[0].startswith("--from="):
            source = build(patterns.pop(0).removeprefix("--from=")).path
        destination = root / os.path.join(root.workdir, target)
        destination.mkdir(parents=True, exist_ok=True)
        for pattern in patterns:
            [path] = glob.glob(f"{source}/{pattern}")
            run("cp", "--archive", f"{path}/." if Path(path).is_dir() else path, destination)

    @functools.cache
    def build(target):
        (_, base), *steps = stages[target]
        root = new_root(target, build(base)) if base in stages else new_root(target)
        for keyword, rest in steps:
            if keyword == "RUN":
                root.shell(rest)
            elif keyword == "COPY":
                copy(root, *rest.split())
            elif keyword == "WORKDIR":
                root.workdir = rest
                (root / rest).mkdir(exist_ok=True)
            elif keyword == "USER":
                root.user = rest
            elif keyword == "ENV":
                root.environment.update(word.split("=", 1) for word in shlex.split(rest))
            else:
                assert keyword in ("HEALTHCHECK", "ENTRYPOINT", "CMD")
        return root

    return build


@pytest.fixture
def installed(new_root, image, request):
    """A fresh system with the package, and nothing but what it depends on."""
    root = new_root(request.node.name)
    [deb] = (image("build-cpu") / "src/build-deb").glob("*.deb")
    shutil.copy(deb, root / "qenc.deb")
    root.install("/qenc.deb")
    return root


def test_the_quickstart_as_a_user_with_sudo(new_root, checkout):
    root = new_root("quickstart")
    root.install("sudo")
    shutil.copytree(checkout, root / "src")
    root.shell("useradd --uid 1000 --user-group --create-home user; chown -R user /src")
    (root / "etc/sudoers.d/user").write_text("user ALL=NOPASSWD: ALL\n")
    root.user, root.environment["HOME"] = "user", "/home/user"
    first, second = root.shell("/src/deploy/quickstart"), root.shell("/src/deploy/quickstart")
    assert "Installing" in first and "Installing" not in second
    assert "1797 rows" in first and "1797 rows" in second


def test_the_package_runs_the_main_job_and_goes_away(installed):
    installed.user = "qenc"
    installed.shell(
        f"""
        export QENC_URL=ipc:///tmp/qenc.sock
        qencd --config /etc/qenc/qencd.json --listen $QENC_URL &
        timeout 60 sh -c 'until qenc info; do sleep 0.1; done'
        qenc {JOB}
        # These load OpenBLAS and LAPACKE.
        qenc kernel /usr/share/qenc/examples/digits.csv --exclude label -e amplitude
        qenc qr /tmp/states.npy
        kill $! && wait $!
        """
    )
    assert_encodes_the_digits(installed / "tmp/states.npy")

    installed.user = "0:0"
    configuration = installed / "etc/qenc/qencd.json"
    configuration.write_text("{}")
    installed.shell("dpkg --install /qenc.deb; dpkg --remove qenc")
    assert configuration.read_text() == "{}" and not (installed / "usr/bin/qencd").exists()
    installed.shell("dpkg --purge qenc")
    assert not configuration.parent.exists()


def test_the_service_under_systemd(installed, work):
    kernel = {"debian": "linux-image-cloud-amd64", "ubuntu": "linux-image-virtual"}[RELEASE["ID"]]
    installed.install("systemd-sysv", "dbus", "initramfs-tools", kernel)
    shutil.copy(Path(__file__).with_name("under_systemd"), installed / "usr/local/bin")
    run("mkfs.ext4", "-q", "-d", installed.path, work / "disk", "2G")
    [vmlinuz], [initrd] = (
        (installed / "boot").glob(name) for name in ("vmlinuz-*", "initrd.img-*")
    )
    boot = "root=/dev/vda rw console=ttyS0 quiet panic=-1 systemd.run=/usr/local/bin/under_systemd"
    console = run(
        *("qemu-system-x86_64", "-accel", "tcg", "-cpu", "max", "-m", "2G", "-nic", "none"),
        *("-nographic", "-no-reboot", "-kernel", vmlinuz, "-initrd", initrd, "-append", boot),
        *("-drive", f"file={work / 'disk'},format=raw,if=virtio"),
        stdin=subprocess.DEVNULL,
        errors="replace",
        timeout=900,
    )
    assert "the service passed" in console, console[-8000:]


def test_the_images_train_through_the_socket(image):
    daemon, train = image("cpu"), image("train")
    stages = {name: dict(steps) for name, steps in dockerfile_stages().items()}
    serve = json.loads(stages["cpu"]["ENTRYPOINT"]) + json.loads(stages["cpu"]["CMD"])
    check = daemon.command(*json.loads(stages["cpu"]["HEALTHCHECK"].partition("CMD")[2]))
    with running(*daemon.command(*serve)):
        wait_until(lambda: subprocess.run(check, capture_output=True).returncode == 0)
        daemon.shell(f"qenc {JOB}")
        job = train.command(*json.loads(stages["train"]["CMD"]), sockets=daemon / "run/qenc")
        last_line = run(*job, timeout=HOUR).splitlines()[-1]
    assert_encodes_the_digits(daemon / "tmp/states.npy")
    assert last_line.endswith("through ipc:///run/qenc/qenc0.sock")
    assert float(last_line.split()[1]) > 0.8, last_line

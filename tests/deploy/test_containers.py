"""The Dockerfile, Compose and Kubernetes files: linted, and their commands run on this machine."""

import http.client
import json
import subprocess

import pytest
import yaml

from daemons import BUILD, free_port
from deployed import DEPLOY, dockerfile_stages, run, running, wait_until

COMPOSE = DEPLOY / "docker" / "compose.yaml"
COMPOSE_CUDA = DEPLOY / "docker" / "compose.cuda.yaml"
DAEMONSET = DEPLOY / "kubernetes" / "daemonset.yaml"


def here(words, folder):
    """A container's command, with this build's programs, the CPU and a folder of the test's."""
    program, *rest = (
        word.replace("/run/qenc", str(folder)).replace("/etc/qenc", str(DEPLOY)) for word in words
    )
    return [BUILD / "bin" / program, *rest, *(["--backend=cpu"] if program == "qencd" else [])]


def test_hadolint():
    run("hadolint", "--failure-threshold=style", DEPLOY / "docker" / "Dockerfile")


def test_the_compose_files_follow_the_specification():
    run("check-jsonschema", "--builtin-schema=vendor.compose-spec", COMPOSE, COMPOSE_CUDA)


def test_the_daemonset_follows_the_kubernetes_schema():
    assert "passed for resource daemonset" in run("kubernetes-validate", "--strict", DAEMONSET)


@pytest.mark.parametrize("path", [COMPOSE, COMPOSE_CUDA], ids=lambda path: path.name)
def test_compose_builds_targets_that_exist_and_are_not_root(path):
    services = yaml.safe_load(path.read_text())["services"].values()
    targets = [service["build"]["target"] for service in services if "build" in service]
    assert targets
    for target in targets:
        user, group = dict(dockerfile_stages()[target])["USER"].split(":")
        assert int(user) > 0 and group == "10001"


def test_the_training_container_shares_only_the_sockets():
    services = yaml.safe_load(COMPOSE.read_text())["services"]
    for service in services.values():
        assert service["network_mode"] == "none"
        assert not {"ipc", "pid", "privileged", "volumes_from"} & service.keys()
        assert [volume.split(":")[:2] for volume in service["volumes"]] == [
            ["sockets", "/run/qenc"]
        ]


@pytest.mark.parametrize("target", ["cpu", "cuda"])
def test_the_health_check_passes_only_while_the_daemon_serves(target, folder):
    stage = dict(dockerfile_stages()[target])
    check = here(json.loads(stage["HEALTHCHECK"].partition("CMD")[2]), folder)

    def healthy():
        return subprocess.run(check, capture_output=True, timeout=60).returncode == 0

    with running(*here(json.loads(stage["ENTRYPOINT"]) + json.loads(stage["CMD"]), folder)):
        wait_until(healthy)
    assert not healthy()


def test_the_probes_of_the_daemonset_are_answered(folder):
    [container] = yaml.safe_load(DAEMONSET.read_text())["spec"]["template"]["spec"]["containers"]
    [declared] = container["ports"]
    port = free_port()
    arguments = list(container["args"])
    arguments.remove(f"--http=0.0.0.0:{declared['containerPort']}")
    entry_point = json.loads(dict(dockerfile_stages()["cuda"])["ENTRYPOINT"])

    def answered(probe):
        assert container[probe]["httpGet"]["port"] == declared["name"]
        connection = http.client.HTTPConnection("127.0.0.1", port, timeout=30)
        try:
            connection.request("GET", container[probe]["httpGet"]["path"])
            return connection.getresponse().status == 200
        except ConnectionRefusedError:
            return False
        finally:
            connection.close()

    with running(*here([*entry_point, *arguments, f"--http=127.0.0.1:{port}"], folder)):
        wait_until(lambda: answered("startupProbe"))
        assert answered("readinessProbe") and answered("livenessProbe")

"""The .deb of this build. clean_roots.py installs one."""

import gzip
import os
import re

import pytest

from daemons import BUILD, ROOT
from deployed import assert_encodes_the_digits, run


@pytest.fixture(scope="module")
def package(tmp_path_factory):
    """The unpacked files, with the control files in DEBIAN/."""
    out = tmp_path_factory.mktemp("package")
    run("cpack", "--config", BUILD / "CPackConfig.cmake", "-B", out)
    [deb] = out.glob("qenc_*.deb")
    run("dpkg-deb", "--raw-extract", deb, out / "root")
    return out / "root"


def test_it_has_the_unit_and_keeps_an_edited_configuration(package):
    unit = (package / "usr/lib/systemd/system/qencd@.service").read_text()
    program, _, configuration = re.search(r"^ExecStart=(.*)", unit, re.M)[1].split()[:3]
    assert os.access(f"{package}{program}", os.X_OK)
    in_etc = [f"/{p.relative_to(package)}" for p in (package / "etc").rglob("*") if p.is_file()]
    assert in_etc == (package / "DEBIAN/conffiles").read_text().split() == [configuration]


def test_it_depends_on_what_is_linked_and_what_is_loaded_later(package):
    line = re.search(r"^Depends: (.*)", (package / "DEBIAN/control").read_text(), re.M)[1]
    depends = {entry.split()[0] for entry in line.split(", ")}
    assert {"libnng1", "libcjson1", "libgomp1", "libopenblas0", "liblapacke"} <= depends
    assert not [name for name in depends if re.search("cuda|nvidia|-dev$", name)]


@pytest.mark.parametrize(("program", "section"), [("qenc", 1), ("qencd", 8)])
def test_the_man_page_has_every_option(package, program, section):
    page = package / f"usr/share/man/man{section}/{program}.{section}.gz"
    assert "warning:" not in run("man", "--warnings", "--local-file", page)
    source = gzip.decompress(page.read_bytes()).decode().replace("\\-", "-")
    option = r"--[a-z][a-z0-9-]*"
    options = set(re.findall(option, run(package / "usr/bin" / program, "--help")))
    assert "--device" in options
    assert options <= set(re.findall(option, source))


@pytest.mark.parametrize("route", ["daemon", "embedded"])
def test_its_programs_encode_its_example(package, start_daemon, tmp_path, route):
    programs = package / "usr/bin"
    assert str(BUILD) not in run("ldd", programs / "qenc")
    url = start_daemon(program=programs / "qencd").url if route == "daemon" else route
    job = (package / "usr/share/qenc/examples/digits.csv", "--exclude", "label", "-e", "amplitude")
    run(programs / "qenc", "--url", url, "encode", *job, "-o", tmp_path / "states.npy")
    assert_encodes_the_digits(tmp_path / "states.npy")


def test_pip_advises_the_libraries_that_the_quickstart_installs():
    advice = re.search(r'apt-get install (.*?)"""', (ROOT / "pyproject.toml").read_text(), re.S)[1]
    installed = run("bash", "-c", 'source deploy/setup.sh; echo "${build_packages[@]}"', cwd=ROOT)
    libraries = r"\b(?:lib|protobuf)[\w-]+"
    assert set(re.findall(libraries, advice)) == set(re.findall(libraries, installed))

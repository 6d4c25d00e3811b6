"""A C program builds against an installed qenc, by pkg-config and by CMake, and runs."""

import os
import subprocess

import pytest

from daemons import ROOT

EXAMPLE = ROOT / "client" / "examples" / "encode.c"
STATES = [
    "0.3333+0.0000i 0.6667+0.0000i 0.6667+0.0000i 0.0000+0.0000i",
    "0.2857+0.0000i 0.4286+0.0000i 0.8571+0.0000i 0.0000+0.0000i",
]


def run(*command, **environment):
    environment = {**os.environ, **{name: str(value) for name, value in environment.items()}}
    done = subprocess.run(command, env=environment, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def prefix(build_dir, tmp_path_factory):
    folder = tmp_path_factory.mktemp("prefix")
    run("cmake", "--install", build_dir, "--prefix", folder)
    return folder


def test_pkg_config(prefix, tmp_path, start_daemon):
    (pc_file,) = prefix.glob("**/qenc.pc")
    flags = run("pkg-config", "--cflags", "--libs", "qenc", PKG_CONFIG_PATH=pc_file.parent).split()
    program = tmp_path / "encode"
    run(
        "cc",
        "-std=c11",
        "-Wall",
        "-Wextra",
        "-Wpedantic",
        "-Werror",
        EXAMPLE,
        *flags,
        "-o",
        program,
    )
    for url in ("embedded", start_daemon(program=prefix / "bin" / "qencd").url):
        assert run(program, url, LD_LIBRARY_PATH=pc_file.parent.parent).splitlines() == STATES


def test_cmake_package(prefix, tmp_path):
    (tmp_path / "CMakeLists.txt").write_text(
        "cmake_minimum_required(VERSION 3.25)\n"
        "project(user C)\n"
        "find_package(qenc 0.1 REQUIRED)\n"
        f"add_executable(encode {EXAMPLE})\n"
        "target_link_libraries(encode qenc::qenc)\n"
    )
    run("cmake", "-S", tmp_path, "-B", tmp_path / "build", f"-DCMAKE_PREFIX_PATH={prefix}")
    run("cmake", "--build", tmp_path / "build")
    assert run(tmp_path / "build" / "encode", "embedded").splitlines() == STATES


def test_the_library_exports_its_header_and_links_no_cuda(prefix):
    (library,) = prefix.glob("**/libqenc.so")
    declared = "".join(header.read_text() for header in (prefix / "include").glob("qenc*.h"))
    exported = run("nm", "-D", "--defined-only", "--format=just-symbols", library).split()
    assert "qenc_encode" in exported
    assert [name for name in exported if f"{name}(" not in declared] == []
    assert "cuda" not in run("ldd", library)

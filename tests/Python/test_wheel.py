"""The wheel, as it is installed in this environment."""

import os
import platform
import re
import sysconfig
from importlib import metadata
from pathlib import Path

import pytest
from commands import run

import moegen
from moegen import _native

ROOT = Path(__file__).parents[2]
PREFIX = Path(sysconfig.get_path("data"))


@pytest.fixture
def wheel():
    try:
        return metadata.distribution("moegen")
    except metadata.PackageNotFoundError:
        pytest.skip("moegen is not installed from a wheel")


@pytest.fixture
def installed(wheel):
    return {path.name: path.locate().resolve() for path in wheel.files}


def test_it_has_the_tool_and_the_types(wheel, installed):
    assert {"py.typed", "_native.pyi"} <= installed.keys()
    assert run(installed["moe-gen"], "--version").strip() == moegen.__version__ == wheel.version
    assert run(installed["moe-gen"], "emit", "--model", "afmoe", "--arch", "sm_90") == (
        moegen.Router.from_model("afmoe").emit(arch="sm_90")
    )


def test_moegen_load_starts(installed):
    assert run(installed["moegen-load"], "--help").startswith("usage: moegen-load")


def test_it_loads_with_glibc_2_34(wheel, installed):
    if platform.freedesktop_os_release().get("VERSION_CODENAME") != "bookworm":
        pytest.skip("only a build on Debian 12 is meant for older systems")
    run(ROOT / "scripts" / "check-portable", _native.__file__, installed["moe-gen"], installed["libmoegen.so.0"])
    assert re.search(r"^Tag: \S+-manylinux_2_34_", wheel.read_text("WHEEL"), re.MULTILINE)


@pytest.mark.usefixtures("wheel")
def test_it_exports_nothing_of_llvm():
    assert run("nm", "--dynamic", "--defined-only", "--format=just-symbols", _native.__file__) == "PyInit__native\n"


def test_an_index_would_take_it(wheel):
    assert re.search(r"^Tag: \S+-manylinux_", wheel.read_text("WHEEL"), re.MULTILINE)
    assert sum(path.size or 0 for path in wheel.files) < 100e6
    page = wheel.metadata["Description"]
    assert page.startswith("# moe-gen\n")
    assert re.findall(r"\]\((?!https?:).*", page) == []
    assert (PREFIX / "share/doc/moegen/docs/guides/vendor.md").exists()


def test_it_has_the_notice_of_each_package_that_is_linked_in(wheel):
    build = "".join(
        (ROOT / name).read_text() for name in ["CMakeLists.txt", "cmake/StaticMlir.cmake", "python/CMakeLists.txt"]
    )
    linked = set(re.findall(r"find_package\((\w+)", build)) - {"Threads", "Python"} | {"LLVM", "RapidJSON"}
    headings = re.findall(r"(.*)\n===", wheel.read_text("licenses/NOTICE"))
    assert {name for name in linked if not any(name in heading for heading in headings)} == set()


def test_a_cmake_project_links_its_library(installed, tmp_path):
    # As in an environment that has been activated.
    path = os.pathsep.join([str(PREFIX / "bin"), os.environ["PATH"]])
    run("cmake", "-S", ROOT / "tests/Install", "-B", tmp_path, "-GNinja", CXX="g++", PATH=path)
    run("cmake", "--build", tmp_path)
    assert run(tmp_path / "user").startswith("256\n")
    assert str(installed["libmoegen.so.0"]) in run("ldd", tmp_path / "user")


def test_pkg_config_links_its_library(wheel, installed, tmp_path):
    flags = run("pkg-config", "--cflags", "--libs", "moegen", PKG_CONFIG_PATH=str(installed["moegen.pc"].parent))
    run("gcc", ROOT / "tests/Install/user.c", *flags.split(), "-o", tmp_path / "user")
    assert run(tmp_path / "user", LD_LIBRARY_PATH=str(installed["libmoegen.so.0"].parent)).strip() == wheel.version

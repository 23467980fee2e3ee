"""Fixtures shared by every suite, and the closing line of counts."""

import os
import re
import shutil
import subprocess
from pathlib import Path
from typing import Iterator

import pytest

from browser import Browser
from support import BUILD, ROOT, Gpudiag


@pytest.fixture(scope="session")
def gpudiag() -> Gpudiag:
    """The built binary: `gpudiag("report", path)` runs it, and `gpudiag.json(...)` parses its --json output."""
    return Gpudiag(BUILD / "bin" / "gpudiag")


@pytest.fixture(scope="session")
def corpus() -> Path:
    """Other people's traces and logs, which are not part of the repository."""
    folder = Path(os.environ.get("GPUDIAG_CORPUS", ROOT.parent / "shared"))
    if not (folder / "traces").is_dir():
        pytest.skip("no corpus of public files; set GPUDIAG_CORPUS")
    return folder.resolve()


@pytest.fixture(scope="session")
def artifacts(tmp_path_factory: pytest.TempPathFactory) -> Path:
    """Where a test leaves evidence that is worth keeping: GPUDIAG_ARTIFACTS, or else a temporary folder."""
    folder = Path(os.environ.get("GPUDIAG_ARTIFACTS") or tmp_path_factory.mktemp("artifacts"))
    folder.mkdir(parents=True, exist_ok=True)
    return folder


@pytest.fixture(scope="session")
def stand_in_driver(tmp_path_factory: pytest.TempPathFactory) -> Path:
    """A folder for LD_LIBRARY_PATH, with a libcuda.so.1 that does nothing."""
    folder = tmp_path_factory.mktemp("driver")
    subprocess.run(["cc", "-shared", "-fPIC", "-Wl,-Bsymbolic", "-Wl,-soname,libcuda.so.1",
                    Path(__file__).parent / "cli/stand_in_driver.c", "-o", folder / "libcuda.so.1"], check=True)
    return folder


@pytest.fixture(scope="session")
def stand_in_cupti(tmp_path_factory: pytest.TempPathFactory) -> Path:
    path = tmp_path_factory.mktemp("cupti") / "libcupti.so.13"
    subprocess.run(["cc", "-shared", "-fPIC", Path(__file__).parent / "cli/stand_in_cupti.c", "-o", path], check=True)
    return path


@pytest.fixture(scope="session")
def stand_in_cuda_program(stand_in_cupti: Path, stand_in_driver: Path) -> Path:
    """It is built with the toolkit's headers, so its records have the real layouts."""
    if not (BUILD / "lib/gpudiag/libgpudiag_inject.so").exists():
        pytest.skip("built without a CUDA toolkit")
    cache = (BUILD / "CMakeCache.txt").read_text()
    includes = [f"-isystem{folder}" for folder in re.findall(r"^CU(?:DA|PTI)_INCLUDE_DIR:PATH=(.*)", cache, re.M)]
    path = stand_in_cupti.with_name("smoother")
    subprocess.run(["c++", "-std=c++20", "-g", "-O1", "-pthread", *includes,
                    Path(__file__).parent / "cli/stand_in_cuda_program.cpp", "-Wl,--no-as-needed", stand_in_cupti,
                    stand_in_driver / "libcuda.so.1", f"-Wl,-rpath,{stand_in_driver}", "-ldl", "-o", path], check=True)
    return path


@pytest.fixture(scope="module")
def chromium(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Browser]:
    program = shutil.which("chromium")
    if program is None:
        pytest.skip("Chromium is not installed")
    browser = Browser(program, tmp_path_factory.mktemp("profile"))
    yield browser
    browser.close()


@pytest.fixture
def browser(chromium: Browser) -> Iterator[Browser]:
    """The last page that a test opens must throw, log and request nothing."""
    yield chromium
    assert chromium.problems() == []


def pytest_itemcollected(item: pytest.Item) -> None:
    """`make test` hands out whole files, and those that need a guest once for each kernel."""
    if item.config.pluginmanager.hasplugin("xdist"):
        kernel = item.callspec.params.get("kernel") if hasattr(item, "callspec") else None
        item.add_marker(pytest.mark.xdist_group(f"{getattr(kernel, 'series', 'host')}-{item.path.stem}"))


def pytest_unconfigure(config: pytest.Config) -> None:
    reporter = config.pluginmanager.get_plugin("terminalreporter")
    if reporter is not None and not hasattr(config, "workerinput"):
        passed, failed, errors, skipped = (
            len(reporter.stats.get(kind, [])) for kind in ("passed", "failed", "error", "skipped"))
        missed = len(reporter.stats.get("xfailed", []))
        print(f"{passed} passed, {failed + errors} failed, {skipped} skipped"
              + (f", {missed} short of a target" if missed else ""))

"""Realistic programs with one everyday mistake each: the first advice names it, and its saving comes true."""

import importlib.util
from pathlib import Path

import pytest

from support import Gpudiag
from toolkit import cuda_tool
from workloads import nsys_environment
from zoo.cases import ATTACH, CAPTURE, CASES, NSYS, PROFILER, SAMPLE
from zoo.record import record
from zoo.score import TARGETS, Result, score, tally


@pytest.fixture(scope="module")
def results(gpudiag: Gpudiag, artifacts: Path, tmp_path_factory: pytest.TempPathFactory) -> list[Result]:
    for module in ("torch", "jax", "cupy"):
        if importlib.util.find_spec(module) is None:
            pytest.skip(f"needs {module}")
    folder, nvcc = tmp_path_factory.mktemp("zoo"), cuda_tool("nvcc")
    failures = [failure for kind in (PROFILER, CAPTURE, SAMPLE, ATTACH)
                for failure in record(CASES, kind, folder, gpudiag.path, nvcc)]
    if nsys_env := nsys_environment():
        failures += record(CASES, NSYS, folder, gpudiag.path, nvcc, nsys_env)
    assert not failures, "\n".join(failures)
    scored = score(CASES, folder, gpudiag.path)
    (artifacts / "zoo.txt").write_text("".join(f"{result}\n" for result in scored))
    return scored


def check(results: list[Result], target: str) -> None:
    met, counted = tally(results, target)
    misses = "\n".join(str(result) for result in results if result.checks.get(target) is False)
    print(f"{target}: {met} of {counted}")
    assert counted > 0 and met >= TARGETS[target] * counted, misses


def test_first_advice_names_the_mistake(results: list[Result]) -> None:
    check(results, "named")


def test_saving_is_what_the_fix_wins(results: list[Result]) -> None:
    check(results, "saving")


def test_no_healthy_program_is_told_to_change_its_host_code(results: list[Result]) -> None:
    check(results, "healthy")


@pytest.mark.parametrize("kind", [SAMPLE, ATTACH])
def test_a_lighter_recording_gives_the_same_first_advice(results: list[Result], kind: str) -> None:
    check(results, kind)

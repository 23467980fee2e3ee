"""Programs that use the link. For `report --link` their bytes are multiplied, which is like dividing its rate."""

import json
import subprocess
from pathlib import Path

import pytest

from support import Gpudiag
from toolkit import cuda_tool
from workloads import neighbour

TOLERANCE = 0.15


@pytest.fixture(scope="module")
def program(tmp_path_factory: pytest.TempPathFactory) -> Path:
    path = tmp_path_factory.mktemp("link_users") / "link_users"
    source = Path(__file__).parent / "programs/link_users.cu"
    subprocess.run([cuda_tool("nvcc"), "-arch=native", "-O2", source, "-o", path], check=True)
    return path


@pytest.fixture(scope="module")
def tested_rates(gpudiag: Gpudiag) -> dict[str, float]:
    """Hosts differ widely in what they give both directions at once."""
    tested = gpudiag.json("linktest", "--size", "64M", status=None, env={"CUDA_VISIBLE_DEVICES": "0"})
    row = next(row for row in tested["gpus"][0]["bandwidth"] if row["memory"] == "pinned")
    return {key: rate for key, rate in row.items() if key.endswith("bytes_per_s")}


def write_slower_link(path: Path, rates: dict[str, float], factor: float) -> Path:
    row = {"memory": "pinned", **{key: rate / factor for key, rate in rates.items()}}
    path.write_text(json.dumps({"gpus": [{"bandwidth": [row]}]}))
    return path


@pytest.mark.parametrize("name", ["serial", "round-trip", "behind-host", "prefetched", "pipelined", "mapped"])
def test_predicts_the_step_on_a_slower_link(gpudiag: Gpudiag, program: Path, artifacts: Path, name: str,
                                            tested_rates: dict[str, float]) -> None:
    capture = artifacts / f"link-{name}.db"
    own_ns = int(gpudiag("record", "-q", "-o", capture, "--", program, name, 1).stdout)
    recorded = gpudiag.json("report", capture, "--link", "gen5x16")
    rate = recorded["what_if"]["recorded_bytes_per_s"]
    steps_found = round(own_ns / recorded["steady"]["step_ns"])  # A program's step may hold several that are alike.
    errors = {}
    for factor in (2, 8, 16):
        real_ns = int(subprocess.run([program, name, str(factor)], capture_output=True, check=True).stdout)
        divisor = factor * tested_rates["h2d_bytes_per_s"] / rate
        link = write_slower_link(artifacts / "link.json", tested_rates, divisor)
        predicted = gpudiag.json("report", capture, "--link", link)["what_if"]
        errors[factor] = predicted["step_ns"] * steps_found / real_ns - 1
        print(f"{name} x{factor}: {real_ns} ns, predicted {errors[factor]:+.1%}, {predicted['bound']}")
    assert max(map(abs, errors.values())) <= TOLERANCE, errors


@pytest.mark.parametrize("name, load, blamed", [("mapped", "", True), ("prefetched", "copy=h2d", False),
                                                ("prefetched", "copy=d2h", False)])
def test_only_its_own_traffic_is_called_zero_copy(gpudiag: Gpudiag, program: Path, artifacts: Path, name: str,
                                                  load: str, blamed: bool) -> None:
    capture = artifacts / f"zero-copy-{name}-{load[-3:]}.db"
    with neighbour(load):
        gpudiag("record", "-q", "-o", capture, "--", program, name, 2)
    assert ("link.zero-copy" in [finding["id"] for finding in gpudiag.json("report", capture)["findings"]]) == blamed

"""Loading and unloading the module, what it finds, and what its general parameters do."""

import re

import pytest

from harness.guest import DEBUGFS, PARAMETERS, PCI, Guest, wait_for
from harness.topology import EGPU, GPU, GPU_PORT, ROOT_PORT, SIBLING, SWITCH


def roles(vm: Guest) -> dict[str, str]:
    return {device["address"]: device["role"] for device in vm.records("status", "device")}


def test_finds_a_gpu_its_bridges_and_its_sibling(vm: Guest) -> None:
    vm.disguise_as_gpu(GPU)
    vm.load_module(debug_level=3)

    assert roles(vm) == {ROOT_PORT: "bridge", SWITCH: "bridge", GPU_PORT: "bridge", GPU: "gpu", SIBLING: "sibling"}
    hops = [(hop["target"], hop["port"], hop["device"], hop["state"]) for hop in vm.records("status", "hop")]
    assert hops == [(GPU, ROOT_PORT, SWITCH, "up"), (GPU, GPU_PORT, GPU, "up")]
    assert f"found gpu {GPU} [10de:2684] below {GPU_PORT}, driver test_gpu" in vm.kernel_log()
    assert vm.run(f"readlink {PCI}/{GPU}/driver").stdout.endswith("/test_gpu\n")


def test_finds_a_gpu_that_arrives_later(vm: Guest) -> None:
    vm.load_module()
    assert roles(vm) == {}

    vm.disguise_as_gpu(GPU)

    assert roles(vm)[GPU] == "gpu"
    assert vm.debugfs(f"devices/{GPU}/link")["state"] == "up"
    assert vm.debugfs(f"devices/{GPU}/dma")["attached_late"] == "no"


def test_takes_short_addresses_and_lists_absent_ones(vm: Guest) -> None:
    vm.load_module(devices="3:0.0,0000:4A:00.0")

    assert roles(vm)[GPU] == "watched"
    assert vm.debugfs("status")["absent"] == "0000:4a:00.0"


def test_naming_a_port_watches_what_is_plugged_into_it(vm: Guest) -> None:
    vm.load_module(devices=GPU_PORT)

    assert roles(vm)[GPU] == "watched"


def test_refuses_bad_values_and_says_why(vm: Guest) -> None:
    addresses = "addresses such as 0000:03:00.0"
    cases = {
        "debug_level=high": "a number from 0 to 3",
        "debug_level=-1": "a number from 0 to 3",
        "dma_backend=magic": "auto, tracepoints, kprobes or off",
        "devices=gpu0": addresses,
        "devices=03:20.0": addresses,
        "devices=03:00.8": addresses,
        "devices=100000003:00.0": addresses,
        "devices=03:00.0,,04:00.0": addresses,
        "devices=" + ",".join([GPU] * 33): "at most 32 addresses",
    }
    for argument in [*cases, "debug_memory=1 dma_backend=off"]:
        assert vm.run(f"insmod {vm.module_path()} {argument}", check=False).returncode != 0, argument

    log = vm.kernel_log()
    for argument, expected in cases.items():
        assert f"refusing {argument}: expected {expected}" in log
    assert "refusing debug_memory=1: it cannot work with dma_backend=off" in log
    assert not vm.exists(DEBUGFS)


def test_debug_level_changes_what_is_logged_at_run_time(vm: Guest) -> None:
    vm.load_module(devices=GPU, debug_level=0)

    logged = {}
    for level in range(3):
        vm.set_parameter("debug_level", level)
        vm.run("busybox dmesg -c")
        vm.inject_correctable(GPU)
        vm.rebind(GPU)
        log = vm.kernel_log()
        logged[level] = [kind for kind in ["aer", "driver"] if f"gpudiag: kind={kind} device={GPU}" in log]

    assert logged == {0: [], 1: ["aer"], 2: ["aer", "driver"]}
    assert vm.run(f"echo 4 >{PARAMETERS}/debug_level", check=False).returncode != 0
    assert vm.debugfs("status")["debug_level"] == "2"


def test_an_error_storm_does_not_push_rare_events_out_of_the_history(vm: Guest) -> None:
    vm.load_module(devices=GPU, ring_buffer_size=16)
    vm.rebind(GPU)
    vm.inject_correctable(GPU, count=30)

    vm.wait_for_keys("events", capacity=16, total=32, overwritten=16)
    kept = [(int(event["sequence"]), event["kind"]) for event in vm.events()]
    assert kept == [(1, "driver"), (2, "driver"), *((sequence, "aer") for sequence in range(19, 33))]


def test_history_keeps_the_newest_of_rare_events(vm: Guest) -> None:
    vm.load_module(devices=GPU, ring_buffer_size=16)
    for _ in range(10):
        vm.rebind(GPU)

    assert [int(event["sequence"]) for event in vm.events()] == list(range(5, 21))


def test_polls_no_faster_than_asked_and_never_writes_config_space(vm: Guest) -> None:
    def watched_ms() -> int:
        return int(vm.debugfs(f"devices/{GPU}/link")["time_2500_mts_ms"])

    # The first poll also walks the lists of capabilities.
    with vm.counting_config_accesses(GPU_PORT) as at_first:
        vm.load_module(devices=GPU, poll_interval_ms=1000)
        wait_for(watched_ms, "the first poll")
    start_ns = vm.monotonic_ns()
    with vm.counting_config_accesses(GPU_PORT) as accesses:
        first_ms = watched_ms()
        wait_for(lambda: watched_ms() > first_ms + 3200, "three more polls")
        vm.unload_module()
    polls = 1 + (vm.monotonic_ns() - start_ns) // 10**9

    assert (at_first["writes"], accesses["writes"]) == (0, 0)
    # A poll reads the link's status, and once a second eight more registers of this port.
    assert 0 < accesses["reads"] <= 9 * polls


def test_reads_config_space_with_interrupts_on(vm: Guest) -> None:
    vm.load_module(devices=GPU, poll_interval_ms=1)

    vm.wait_for_config_reads(GPU_PORT, 20)

    assert vm.read("/sys/module/test_config/parameters/irq_off_reads") == "0"


def test_history_stays_in_order_while_it_is_overwritten(vm: Guest) -> None:
    vm.load_module(devices=GPU, ring_buffer_size=16)
    reader = vm.start(f"while :; do cat {DEBUGFS}/events; done")

    vm.inject_correctable(GPU, count=100)

    _, *readings, _ = reader.stop().stdout.split("capacity: 16\n")
    assert len(set(readings)) > 1
    for reading in set(readings):
        total, overwritten = (int(line.split()[1]) for line in reading.splitlines()[:2])
        sequences = [int(number) for number in re.findall(r"sequence=(\d+)", reading)]
        assert sequences == sorted(set(sequences)) and max(sequences, default=0) <= total
        assert len(sequences) == total - overwritten <= 16


@pytest.mark.one_kernel
def test_survives_100_loads_under_io_with_readers(vm: Guest) -> None:
    disk = vm.disk()
    # A slow drive always has a request in flight, and leaves the emulated CPU to the rest.
    vm.throttle_disk(requests_per_s=50)
    io = vm.start(f"while busybox dd if={disk} of=/dev/null bs=64k iflag=direct 2>/dev/null; do :; done")
    reader = vm.start(f"while :; do cat {DEBUGFS}/status {DEBUGFS}/memory/usage {DEBUGFS}/devices/*/dma "
                      ">/dev/null 2>&1; sleep 0.2; done")

    def load_and_unload(backend: str, debug_memory: int) -> int:
        """An open file pins the module, and stays readable after the refused unload."""
        return int(vm.run(f"""
            insmod {vm.module_path()} devices={SIBLING},{EGPU} dma_backend={backend} debug_memory={debug_memory} &&
                exec 4<{DEBUGFS}/devices/{SIBLING}/dma && ! rmmod gpudiag || exit 1
            while read -r key value; do [ $key != maps: ] || echo $value; done <&4
            exec 4<&-
            until rmmod gpudiag; do :; done""").stdout)

    backends = vm.kernel.dma_backends
    maps = [load_and_unload(backends[i % len(backends)], int(i % 5 == 4)) for i in range(100)]

    assert sum(maps) > 0
    assert io.running() and reader.running()
    assert not vm.exists(DEBUGFS)


@pytest.mark.spoils_guest
def test_works_under_lockdown(vm: Guest) -> None:
    vm.load_module(devices=GPU)
    vm.run("[ -e /sys/kernel/security/lockdown ] || busybox mount -t securityfs security /sys/kernel/security")

    for count, level in enumerate(["integrity", "confidentiality"], 1):
        vm.run(f"echo {level} >/sys/kernel/security/lockdown")
        assert f"[{level}]" in vm.read("/sys/kernel/security/lockdown")
        vm.dma("cycle page 10 4096")
        vm.set_link(GPU, speed_mts=2500, width=2 * count)

        vm.wait_for_event(kind="link_change", width=str(2 * count))
        assert vm.debugfs(f"devices/{GPU}/dma")["maps"] == str(10 * count)
        vm.run(f"cat $(busybox find {DEBUGFS} -type f)")
        vm.set_parameter("debug_level", count)

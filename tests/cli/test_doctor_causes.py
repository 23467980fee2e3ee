"""The first cause, what is folded under it, and what is kept apart."""

import pytest

from doctor_inputs import BRIDGED, GPU, PORT, READY, aer, alarms, diagnose, finding, log, lost, outline, xid
from support import Gpudiag

UNPLUG = "thunderbolt 0-1: device disconnected"
DOWN = f"pcieport {PORT}: pciehp: Slot(1): Link Down"
FATAL = aer("Uncorrectable (Fatal)", "[ 5] SDES")
STORM = aer("Correctable", "[ 6] BadTLP") * 12
ASLEEP = f"nvidia {GPU}: Unable to change power state from D3cold to D0, device inaccessible"
DPC = f"pcieport {PORT}: DPC: containment event, status:0x1f01 source:0x0000"
DMAR = "DMAR: [DMA Write] Request device [01:00.0] fault addr f7fd0000 [fault reason 05] PTE Write access is not set"
INIT_FAILED = f"NVRM: GPU {GPU}: RmInitAdapter failed! (0x22:0x40:762)"
PLUGGED = ["thunderbolt 0-1: new device found", "thunderbolt 0-1: Razer Core X"]
BOOT = "Linux version 6.8.0-45-generic (build@host) #45"

# The messages, and the alarms that they give. All but the first alarm are its consequences.
CHAINS = {
    "unplug": ([UNPLUG, DOWN, lost()], ["tb.disconnected", "link.down", "gpu.fell-off-bus"]),
    "unplug logged last": ([lost(), DOWN, UNPLUG], ["tb.disconnected", "link.down", "gpu.fell-off-bus"]),
    "unplug makes errors": ([*FATAL, UNPLUG, ASLEEP], ["tb.disconnected", "aer.uncorrectable"]),
    "storm wears the link": ([*STORM, 130, UNPLUG, DOWN], ["aer.correctable-storm", "tb.disconnected", "link.down"]),
    "storm then loss": ([*STORM, 120, *FATAL, lost()],
                        ["aer.correctable-storm", "aer.uncorrectable", "gpu.fell-off-bus"]),
    "containment": ([DPC, *FATAL, DOWN, lost()],
                    ["aer.uncorrectable", "dpc.containment", "link.down", "gpu.fell-off-bus"]),
    "timeout, not the program": ([*aer("Uncorrected (Non-Fatal)", "[14] CmpltTO"), xid(31)], ["aer.uncorrectable"]),
    "IOMMU, not the program": ([DMAR, 101, xid(31)], ["iommu.fault"]),
    "loss, not firmware": ([lost(), 106, xid(119), xid(154), 900, INIT_FAILED],
                           ["gpu.fell-off-bus", "gpu.gsp-timeout", "gpu.init-failed"]),
    "errors from a lost GPU": ([lost(), 140, *FATAL], ["gpu.fell-off-bus", "aer.uncorrectable"]),
    "failed wake": ([ASLEEP, 101, DOWN, lost()], ["power.resume-failed", "link.down", "gpu.fell-off-bus"]),
    "memory": ([xid(48), xid(43), xid(45)], ["gpu.memory-error"]),
    "cable": ([f"NVRM: GPU {GPU}: GPU does not have the necessary power cables connected.", INIT_FAILED],
              ["gpu.power-cable", "gpu.init-failed"]),
}


@pytest.mark.parametrize("name", CHAINS)
def test_consequences_fold_under_the_first_cause(gpudiag: Gpudiag, name: str) -> None:
    messages, expected = CHAINS[name]
    answer = diagnose(gpudiag, log(50, *PLUGGED, BRIDGED, READY, 100, *messages))
    assert alarms(answer) == expected
    assert [f["id"] for f in answer["findings"] if f["severity"] != "info" and f["caused_by"] is None] == expected[:1]


@pytest.mark.parametrize("messages, roots", [
    ([*STORM, 9000, lost()], ["gpu.fell-off-bus", "aer.correctable-storm"]),
    ([xid(31), 9000, *FATAL], ["aer.uncorrectable", "gpu.app-fault"]),
    ([lost(), 400, UNPLUG], ["gpu.fell-off-bus", "tb.disconnected"]),
    ([*FATAL, lost("0000:81:00.0")], ["aer.uncorrectable", "gpu.fell-off-bus"]),
    ([*FATAL, 0, BOOT, 101, lost()], ["gpu.fell-off-bus", "aer.uncorrectable"]),
], ids=["long before", "earlier", "pulled afterwards", "another GPU", "another boot"])
def test_unrelated_trouble_stays_apart(gpudiag: Gpudiag, messages: list[str], roots: list[str]) -> None:
    answer = diagnose(gpudiag, log(50, *PLUGGED, BRIDGED, READY, 100, *messages))
    assert [f["id"] for f in answer["findings"] if f["severity"] != "info" and f["caused_by"] is None] == roots


def test_a_gpu_that_failed_and_was_then_unplugged_is_not_blamed_on_the_cable(gpudiag: Gpudiag) -> None:
    answer = diagnose(gpudiag, log(BRIDGED, READY, 200, lost(), 500, UNPLUG, DOWN))
    assert alarms(answer)[0] == "gpu.fell-off-bus"


def test_a_crash_in_an_earlier_boot_is_still_reported(gpudiag: Gpudiag) -> None:
    answer = diagnose(gpudiag, log(lost(), 0, BOOT, 5, READY))
    assert (alarms(answer), answer["findings"][0]["boots_ago"]) == (["gpu.fell-off-bus"], 1)
    assert "1 boot ago" in answer["verdict"]


def test_two_views_of_one_boot_give_one_finding(gpudiag: Gpudiag) -> None:
    answer = diagnose(gpudiag, f"$ dmesg\n{log(lost())}$ journalctl -k\nMar 11 09:14:02 box kernel: {lost()}\n")
    assert outline(answer)[:-1] == [("gpu.fell-off-bus", "error", GPU, None)]


def test_an_unknown_topology_is_said_to_be_assumed(gpudiag: Gpudiag) -> None:
    answer = diagnose(gpudiag, log(READY, *STORM))
    assert (answer["findings"][0]["scope"], answer["findings"][0]["device"]) == ("assumed", GPU)
    assert "if that was on the GPU's path" in answer["verdict"]


def test_repeated_disconnects_are_counted_on_one_timeline(gpudiag: Gpudiag) -> None:
    flaps = [entry for start in (200, 300, 400) for entry in (start, UNPLUG, DOWN, start + 2, *PLUGGED)]
    answer = diagnose(gpudiag, log(BRIDGED, READY, *PLUGGED, *flaps))
    assert finding(answer, "tb.disconnected")["summary"] == "Thunderbolt device Razer Core X disconnected 3 times."
    (timeline,) = answer["timelines"]
    assert [event["family"] for event in timeline["events"]] == ["thunderbolt", "hotplug", "thunderbolt"] * 3


def test_the_text_opens_with_the_answer(gpudiag: Gpudiag) -> None:
    lines = gpudiag("doctor", "-", input=log(BRIDGED, READY, *FATAL, lost()), status=1).stdout.splitlines()
    assert lines[0].startswith("Look at the link first. The link had an error that it could not correct.")
    assert f"  led to   error  gpu.fell-off-bus  {GPU}" in lines
    assert any(line.startswith("    standard input:4: ") for line in lines) and "  What to do" in lines


def test_the_driver_that_lets_go_names_the_unplugged_gpu(gpudiag: Gpudiag) -> None:
    answer = diagnose(gpudiag, log(READY, 900, UNPLUG, "amdgpu 0000:66:00.0: amdgpu: amdgpu: finishing device."))
    assert outline(answer)[0] == ("tb.disconnected", "warning", "0000:66:00.0", None)


@pytest.mark.parametrize("later, expected", [
    (f"{READY}\n", ["gpu.init-failed"]), (log(100.5, READY), ["gpu.init-failed"]), (log(160, READY), [])])
def test_only_a_clearly_later_excerpt_shows_a_recovery(gpudiag: Gpudiag, later: str, expected: list[str]) -> None:
    failure = log(f"nouveau: probe of {GPU} failed with error -2")
    assert alarms(diagnose(gpudiag, f"{failure}\nThat is the error.\nAnd here it starts:\n{later}")) == expected


@pytest.mark.parametrize("ready_first", [True, False])
@pytest.mark.parametrize("back, expected", [([f"pcieport {PORT}: pciehp: Slot(1): Link Up"], []), ([], ["link.down"])])
def test_the_processors_gpu_says_nothing_of_a_slot(gpudiag: Gpudiag, ready_first: bool, back: list[str],
                                                   expected: list[str]) -> None:
    ready = "[drm] Initialized i915 1.6.0 20230929 for 0000:00:02.0 on minor 1"
    messages = [ready, DOWN] if ready_first else [DOWN, ready]
    assert alarms(diagnose(gpudiag, log(5, BOOT, *messages, *back))) == expected

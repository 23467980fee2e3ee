"""The output of several machines in one file, as pdsh, clush and talosctl give it."""

from typing import Any

import pytest

from doctor_inputs import GPU, READY, alarms, diagnose, finding, log, lost, slot, smi, xid
from pasted_tools import DEAD, SMI_FAILED, WELL, pdsh, smi_table
from support import Gpudiag

THREE = pdsh(node1=log(READY), node2=log(READY, lost()), node3=log(READY))


def severities(answer: Any) -> list[tuple[str, str]]:
    return [(host["name"], host["severity"]) for host in answer["hosts"]]


def test_the_worst_host_leads_and_each_has_its_verdict(gpudiag: Gpudiag) -> None:
    answer = diagnose(gpudiag, THREE)
    assert severities(answer) == [("node2", "error"), ("node1", "info"), ("node3", "info")]
    assert answer["verdict"].startswith("1 of 3 hosts shows a fault. node2: Look at")
    assert finding(answer, "gpu.fell-off-bus")["evidence"][0]["line"] == 4
    assert "node1, node3: No fault found" in gpudiag("doctor", "-", input=THREE, status=1).stdout


@pytest.mark.parametrize("sick, well, expected", [
    (SMI_FAILED, "\n" + smi_table(WELL), "driver.not-bound"), (smi(generation=1), smi(), "link.speed-degraded"),
    (slot(now=(16, 4)), slot(), "link.width-degraded"), (log(lost()), log(200, READY), "gpu.fell-off-bus")])
def test_a_healthy_host_does_not_hide_a_sick_one(gpudiag: Gpudiag, sick: str, well: str, expected: str) -> None:
    for text in (pdsh(gpu1=sick, gpu2=well), pdsh(gpu2=well, gpu1=sick)):
        answer = diagnose(gpudiag, text)
        assert answer["hosts"][0]["name"] == "gpu1" and alarms(answer) == [expected]
        assert answer["hosts"][0]["verdict"] == diagnose(gpudiag, sick)["verdict"]


@pytest.mark.parametrize("text, worst", [
    (pdsh(alpha=log(READY), beta=log(lost())), "beta"),
    ("$ pdsh -a nvidia-smi\n" + pdsh(alpha=smi_table(WELL), beta=smi_table(DEAD)), "beta"),
    ("$ clush -a nvidia-smi --query-gpu=pci.bus_id,ecc.errors.uncorrected.volatile.total --format=csv,noheader\n"
     + pdsh(n1=f"{GPU}, 0", n2=f"{GPU}, 4"), "n2"),
    ("".join(f"{host}: kern: err: [2025-10-02T04:18:27.310442871Z]: {message}\n"
             for host, message in (("192.0.2.1", READY), ("192.0.2.2", lost()))), "192.0.2.2"),
    ("".join(f"{'-' * 15}\n{hosts}\n{'-' * 15}\n{text}"
             for hosts, text in (("n[1-3] (3)", smi_table(WELL)), ("n4", smi_table(DEAD)))), "n4")])
def test_each_way_of_naming_hosts(gpudiag: Gpudiag, text: str, worst: str) -> None:
    assert [(name == worst, severity) for name, severity in severities(diagnose(gpudiag, text))] == [
        (True, "error"), (False, "info")]


@pytest.mark.parametrize("text", [
    log(READY), pdsh(node1=log(READY)), f"ata1: SATA link up\neth0: renamed\n{READY}\n{xid(13)}\n",
    "".join(f"{number}: {line}\n" for number, line in enumerate(log(READY, lost()).splitlines(), 10)),
    "".join(f"nvidia-nvswitch{n}: SXid (PCI:0000:c{n}:00.0): 12028, Non-fatal, Link 1\n" for n in (0, 1))])
def test_one_machine_has_no_hosts(gpudiag: Gpudiag, text: str) -> None:
    assert diagnose(gpudiag, text)["hosts"] == []


def test_a_host_that_was_not_understood_gets_no_all_clear(gpudiag: Gpudiag) -> None:
    text = pdsh(node1="ssh: connect to host node1 port 22: No route to host", node2=log(READY))
    answer = diagnose(gpudiag, text)
    assert [host["severity"] for host in answer["hosts"]] == ["info", None]
    assert answer["verdict"].startswith("0 of 2 hosts show a fault, and 1 could not be judged")
    assert "nothing that node1 said" in gpudiag("doctor", "-", "--host", "node1", input=text, status=2).stderr


def test_one_host_can_be_chosen(gpudiag: Gpudiag) -> None:
    assert not alarms(diagnose(gpudiag, THREE, "--host", "node3"))
    assert alarms(diagnose(gpudiag, THREE, "--host", "node2", "--device", GPU)) == ["gpu.fell-off-bus"]
    for arguments in (["doctor", "--host", "node9"], ["doctor", "--device", GPU], ["topology"]):
        assert "one of node1, node2, node3" in gpudiag(*arguments, "-", input=THREE, status=2).stderr


def test_too_many_hosts_are_refused(gpudiag: Gpudiag) -> None:
    lines = [f"n{number}: {log(READY)}" for number in range(1025)]
    assert len(diagnose(gpudiag, "".join(lines[1:]))["hosts"]) == 1024
    assert "more than 1024 hosts" in gpudiag("doctor", "-", input="".join(lines), status=2).stderr

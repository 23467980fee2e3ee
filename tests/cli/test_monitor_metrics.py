"""`gpudiag monitor --listen` and `--textfile`, and the rules and dashboard that go with them."""

import contextlib
import json
import re
import resource
import select
import shutil
import socket
import subprocess
import time
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import urlsplit

import pytest

from made_up_machine import DRIVE_PORT, GPU, XID_79, MadeUpMachine, RunningMonitor, eventually
from prometheus_server import DASHBOARD, RULES, Prometheus
from support import DATA, ROOT, Gpudiag

needs_prometheus = pytest.mark.skipif(not shutil.which("promtool"), reason="Prometheus is not installed")


@pytest.fixture
def machine(tmp_path: Path) -> MadeUpMachine:
    return MadeUpMachine(tmp_path)


@pytest.fixture
def exporter(machine: MadeUpMachine) -> Iterator[RunningMonitor]:
    with RunningMonitor(machine.env, "--listen", 0) as monitor:
        yield monitor


def metrics_with(exporter: RunningMonitor, part: str) -> str:
    return eventually(lambda: text if part in (text := exporter.scrape()) else None)


def connect(exporter: RunningMonitor) -> socket.socket:
    return socket.create_connection(("127.0.0.1", urlsplit(exporter.url).port), timeout=8)


def promtool(*args: object, text: str = "") -> None:
    result = subprocess.run(["promtool", *map(str, args)], input=text, text=True, capture_output=True, check=False)
    assert result.returncode == 0, result.stdout + result.stderr


def test_listens_on_loopback_and_refuses_a_port_in_use(gpudiag: Gpudiag, machine: MadeUpMachine,
                                                       exporter: RunningMonitor) -> None:
    address = urlsplit(exporter.url)
    assert address.hostname == "127.0.0.1"
    assert "in use" in gpudiag("monitor", "--listen", f":{address.port}", status=2, env=machine.env).stderr


@needs_prometheus
def test_follows_the_naming_rules_whatever_a_gpu_is_called(gpudiag: Gpudiag, machine: MadeUpMachine) -> None:
    machine.nvml(name='a "quoted" \\ name', **{"field.183": 1})
    gpudiag("monitor", "-i", "0.1", "-n", 2, "-q", "--textfile", machine.folder / "gpudiag.prom", env=machine.env)
    text = (machine.folder / "gpudiag.prom").read_text()
    assert r'model="a \"quoted\" \\ name"' in text
    assert 'gpudiag_link_lanes{gpu="GPU-test-0"} 16' in text
    assert "gpudiag_dma_" not in text, "what is unknown is absent, and not zero"
    promtool("check", "metrics", text=text)


def test_a_label_holds_no_control_character(gpudiag: Gpudiag, machine: MadeUpMachine) -> None:
    machine.nvml(name="red\x1b[31m bell\x07 del\x7f csi\x9b2J")
    gpudiag("monitor", "-i", "0.1", "-n", 2, "-q", "--textfile", machine.folder / "gpudiag.prom", env=machine.env)
    text = (machine.folder / "gpudiag.prom").read_text()
    assert r'model="red\\x1b[31m bell\\x07 del\\x7f csi' in text
    assert text.replace("\n", "").isprintable()


def test_documents_every_metric_and_uses_no_other() -> None:
    def names(path: Path) -> set[str]:
        return set(re.findall(r"(?<![:\w])gpudiag_\w+", path.read_text()))

    exported = names(ROOT / "userspace/render/monitor/metrics.cpp")
    assert len(exported) > 30
    assert names(ROOT / "docs/fleets.md") == exported
    assert names(RULES) | names(DASHBOARD) <= exported


def test_a_gpu_keeps_its_identity_on_another_port(machine: MadeUpMachine, exporter: RunningMonitor) -> None:
    machine.log(XID_79)
    machine.unplug()
    metrics_with(exporter, 'gpudiag_gpu_state{gpu="GPU-test-0",state="removed"} 1')
    machine.nvml(bus=5)
    machine.plug("0000:05:00.0", DRIVE_PORT)
    text = metrics_with(exporter, 'gpudiag_gpu_info{gpu="GPU-test-0",address="0000:05:00.0"')
    assert GPU not in text and "gpudiag_gpus 1\n" in text
    assert 'gpudiag_xids_total{gpu="GPU-test-0",code="79"} 1' in text


def test_findings_clear_on_recovery(machine: MadeUpMachine, exporter: RunningMonitor) -> None:
    def wait_for_troubles(*wanted: str) -> None:
        finding = r'gpudiag_finding\{gpu="GPU-test-0",id="(.*)",severity="(?:warning|error)"\} 1'
        eventually(lambda: sorted(re.findall(finding, exporter.scrape())) == sorted(wanted))

    metrics_with(exporter, "gpudiag_last_diagnosis")
    wait_for_troubles()
    machine.set_width(4)
    wait_for_troubles("link.width-degraded")
    machine.set_width(16)
    wait_for_troubles("link.unstable")

    machine.write(GPU, "current_link_width", 63)
    machine.log(XID_79)
    wait_for_troubles("link.unstable", "gpu.fell-off-bus")
    machine.write(GPU, "current_link_width", 16)
    wait_for_troubles()


def test_only_recent_events_are_findings(gpudiag: Gpudiag, machine: MadeUpMachine) -> None:
    if time.monotonic() < 16 * 60:
        pytest.skip("this machine has not been up long enough to have old events")
    (machine.folder / "kmsg").write_text("3,1,1000000,-;NVRM: Xid (PCI:0000:03:00): 119, Timeout waiting for RPC\n")
    machine.log("NVRM: Xid (PCI:0000:03:00): 31, pid=1, name=a, MMU Fault")
    gpudiag("monitor", "-i", "0.05", "-n", 1, "-q", "--textfile", machine.folder / "a.prom", env=machine.env)
    text = (machine.folder / "a.prom").read_text()
    assert 'id="gpu.app-fault"' in text and "gsp-timeout" not in text


def test_answers_while_the_driver_hangs(machine: MadeUpMachine, exporter: RunningMonitor) -> None:
    machine.nvml(hang=1)
    assert 'gpudiag_link_lanes{gpu="GPU-test-0"} 16' in metrics_with(exporter, 'driver_up{gpu="GPU-test-0"} 0')
    machine.nvml(hang=0)
    metrics_with(exporter, 'driver_up{gpu="GPU-test-0"} 1')


def test_slow_clients_hold_up_nobody(exporter: RunningMonitor) -> None:
    with contextlib.ExitStack() as stack:
        clients = [stack.enter_context(connect(exporter)) for _ in range(200)]
        clients[-1].sendall(b"GET /metr")
        assert "gpudiag_gpus 1" in exporter.scrape()
        assert clients[0].recv(1) == b"", "the oldest has given way"
        clients[-1].sendall(b"ics?x=1 HTTP/1.1\r\n\r\n")
        assert b"gpudiag_gpus 1" in clients[-1].makefile("rb").read()


def test_slow_clients_cannot_use_up_the_descriptors(machine: MadeUpMachine) -> None:
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    with contextlib.ExitStack() as stack:
        stack.callback(resource.setrlimit, resource.RLIMIT_NOFILE, limits)
        resource.setrlimit(resource.RLIMIT_NOFILE, (100, limits[1]))
        exporter = stack.enter_context(RunningMonitor(machine.env, "--listen", 0))
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)
        *_, last = [stack.enter_context(connect(exporter)) for _ in range(200)]
        last.sendall(b"HEAD /metrics HTTP/1.1\r\n\r\n")
        assert last.recv(12) == b"HTTP/1.1 200"


def test_a_client_that_trickles_gets_ten_seconds(exporter: RunningMonitor) -> None:
    started = time.monotonic()
    with connect(exporter) as client:
        client.sendall(b"GET /")
        while not select.select([client], [], [], 0.7)[0] and time.monotonic() < started + 20:
            client.sendall(b"a")
    assert 10 <= time.monotonic() - started < 15


def test_answers_other_requests_with_their_status(exporter: RunningMonitor) -> None:
    for request, status in [(b"GET /" + b"a" * 100_000, 414), (b"GET / HTTP/1.1\r\n" + b"a: b\r\n" * 5000, 431),
                            (b"POST /metrics HTTP/1.1\r\n\r\n", 405), (b"GET /other HTTP/1.1\r\n\r\n", 404),
                            (b"GET /metrics SPDY\r\n\r\n", 400), (b"HEAD /metrics HTTP/1.0\n\n", 200),
                            (b"HEAD http://localhost/metrics HTTP/1.1\r\n\r\n", 200)]:
        with connect(exporter) as client:
            client.sendall(request)
            reply = client.makefile("rb").read()
        assert reply.startswith(b"HTTP/1.1 %d " % status) and b"gpudiag_" not in reply


def test_hangs_up_on_what_is_not_http(exporter: RunningMonitor) -> None:
    with connect(exporter) as client:
        client.sendall(b"\x16\x03\x01\x00\n")
        assert client.recv(1) == b""
    assert "gpudiag_gpus 1" in exporter.scrape()


@needs_prometheus
def test_the_rules_behave_over_time() -> None:
    promtool("check", "rules", RULES)
    promtool("test", "rules", DATA / "prometheus_rules_test.yml")


@needs_prometheus
def test_prometheus_alerts_on_the_degraded_node_alone_until_it_recovers(tmp_path: Path) -> None:
    machines = [MadeUpMachine(tmp_path / f"node{n}", uuid=f"GPU-{n}", gpu_percent=90) for n in range(4)]
    machines[1].nvml(gpu_percent=0, pstate=8, generation=1)
    machines[1].write(GPU, "current_link_speed", "2.5 GT/s PCIe")
    machines[2].set_width(4)
    machines[3].load_module([GPU])
    with contextlib.ExitStack() as stack:
        monitors = [stack.enter_context(RunningMonitor(m.env, "--listen", 0, interval=0.3)) for m in machines]
        targets = [{"targets": [urlsplit(monitor.url).netloc for monitor in monitors]}]
        prometheus = stack.enter_context(Prometheus(tmp_path, targets))

        def firing() -> set[tuple[str, str]]:
            return {(alert["metric"]["alertname"], alert["metric"].get("gpu"))
                    for alert in prometheus.query('ALERTS{alertstate="firing"}')}

        eventually(lambda: len(prometheus.query("gpu:gpudiag_link_capacity:ratio_to_peers")) == 4)
        eventually(lambda: ("GpuLinkWorseThanPeers", "GPU-2") in firing())
        assert {gpu for _, gpu in firing()} == {"GPU-2"}

        for panel in json.loads(DASHBOARD.read_text())["panels"]:
            for target in panel["targets"]:
                expression = re.sub(r"\$(job|instance)", ".*", target["expr"]).replace("$__rate_interval", "1m")
                if prometheus.query(expression) == [] and "Thunderbolt" not in panel["title"]:
                    eventually(lambda: prometheus.query(expression), 20)

        machines[2].set_width(16)
        eventually(lambda: not firing())

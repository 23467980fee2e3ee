"""Time and memory of `gpudiag doctor`.

The targets: under 1 s live and for a 17 MB bug report, and under 6 s and 200 MiB for a 1 GB log.
"""

import argparse
import math
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))
from support import BUILD, ROOT  # noqa: E402

STORM = ["pcieport 0000:00:01.0: AER: Correctable error message received from 0000:01:00.0",
         "nvidia 0000:01:00.0: PCIe Bus Error: severity=Correctable, type=Data Link Layer, (Receiver ID)",
         "nvidia 0000:01:00.0:    [ 6] BadTLP",
         "docker0: port 1(veth0000002) entered forwarding state"]


def storm_line(number: int) -> str:
    return STORM[number % len(STORM)]


def varied_line(number: int) -> str:
    """The worst case for memory: trouble that never repeats, on ever more devices."""
    device = f"{number // 8192 % 65536:04x}:{number // 32 % 256:02x}:{number % 32:02x}"
    return [f"NVRM: Xid (PCI:{device}): {number % 170}, pid={number}, name=worker{number}, Ch 00000008",
            f"pcieport {device}.0: pciehp: Slot({number}): Link Down",
            f"pcieport {device}.0: PCIe Bus Error: severity=Uncorrected (Fatal), type=Transaction Layer"][number % 3]


def routine_line(number: int) -> str:
    """What a well machine logs, hardly ever twice."""
    return [f"docker0: port {number % 90}(veth{number:07x}) entered forwarding state",
            f"[UFW BLOCK] IN=eth0 OUT= SRC=192.0.2.{number % 250} DST=192.0.2.251 LEN=40 ID={number} PROTO=TCP",
            f"usb 1-{number % 9}: new high-speed USB device number {number} using xhci_hcd",
            f'audit: type=1400 audit({number}.120:7): apparmor="DENIED" operation="open" pid={number} comm="cupsd"',
            f"nvme 0000:04:00.0: {number}/0/0 default/read/poll queues"][number % 5]


def dmesg(message: Callable[[int], str]) -> Callable[[int], str]:
    return lambda number: f"[{number / 100:12.6f}] {message(number)}"


def journal_line(number: int) -> str:
    """A whole journal, in which one line of four is the kernel's."""
    second = number // 100
    message = [f"kernel: {routine_line(number)}",
               f"systemd[1]: Started session-{number}.scope - Session {number} of User alice.",
               f"sshd[{number}]: Accepted publickey for alice from 192.0.2.{number % 250} port 50022 ssh2",
               f'dockerd[812]: level=info msg="ignoring event" container={number:012x} topic=/tasks/delete'][number % 4]
    time_of_day = f"{second // 3600 % 24:02}:{second // 60 % 60:02}:{second % 60:02}"
    return f"Mar {1 + second // 86400:02} {time_of_day} box {message}"


def log_of(line: Callable[[int], str], size_bytes: int) -> Iterator[bytes]:
    number = 0
    while size_bytes > 0:
        block = "".join(f"{line(n)}\n" for n in range(number, number + 10_000)).encode()
        number += 10_000
        size_bytes -= len(block)
        yield block


def measure(title: str, *files: Path, most_s: float = math.inf) -> bool:
    """Returns whether the targets were met."""
    started = time.monotonic()
    command = [str(BUILD / "bin/gpudiag"), "doctor", "--json", *map(str, files)]
    with subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL) as doctor:
        _, status, usage = os.wait4(doctor.pid, 0)
    if os.waitstatus_to_exitcode(status) not in (0, 1):
        sys.exit(f"{title}: the doctor failed")
    wall_s, peak_mib = time.monotonic() - started, usage.ru_maxrss / 1024
    met = wall_s < most_s and peak_mib < 200
    print(f"{title:<28} {wall_s:6.2f} s wall {usage.ru_utime + usage.ru_stime:6.2f} s CPU {peak_mib:5.0f} MiB"
          f"{'' if met else '  TARGET MISSED'}", flush=True)
    return met


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--log-mb", type=int, default=1000)
    size_mb = parser.parse_args().log_mb
    met = measure("this machine", most_s=1)
    corpus = Path(os.environ.get("GPUDIAG_CORPUS", ROOT.parent / "shared"))
    report = corpus / "field/public/bugreport/nvidia-bug-report.log.gz"
    if report.exists():
        met &= measure("17.6 MB bug report", report, most_s=1)
    else:
        print("skipped the bug report: set GPUDIAG_CORPUS")
    for title, line in (("storm", dmesg(storm_line)), ("varied faults", dmesg(varied_line)),
                        ("routine", dmesg(routine_line)), ("whole journal", journal_line)):
        with tempfile.NamedTemporaryFile() as log:
            log.writelines(log_of(line, size_mb * 10**6))
            log.flush()
            met &= measure(f"{size_mb} MB log, {title}", Path(log.name), most_s=6 * size_mb / 1000)
    return int(not met)


if __name__ == "__main__":
    sys.exit(main())

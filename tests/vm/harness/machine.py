"""Starts QEMU, and talks to it and to the shell inside."""

import dataclasses
import json
import os
import shlex
import shutil
import socket
import subprocess
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from . import topology
from .kernels import Kernel, build_initrd, build_ssdt

# Generous, because the host may be heavily loaded. A passing test never waits this long.
DEADLINE_S = float(os.environ.get("GPUDIAG_VM_DEADLINE_S", 180))

KERNEL_ARGUMENTS = [
    "console=ttyS0", "quiet", "panic=-1", "intel_iommu=on", "log_buf_len=4M", "printk.devkmsg=on",
    # Emulation is slow enough without these.
    "mitigations=off", "cryptomgr.notests", "rcupdate.rcu_expedited=1",
    "norandmaps",  # A program that starts at the same addresses again runs a third faster.
    # A host that does not schedule QEMU for a while must not look like a fault in the guest.
    "no_timer_check", "tsc=reliable", "nowatchdog", "rcupdate.rcu_cpu_stall_suppress=1",
    "sysctl.kernel.hung_task_timeout_secs=0", "nvme_core.io_timeout=600", "nvme_core.admin_timeout=600",
]


class GuestError(Exception):
    """The guest died or stopped answering."""


@dataclasses.dataclass(frozen=True)
class Completed:
    returncode: int
    stdout: str
    stderr: str


class Machine:
    """One running guest. `share` is a folder that host and guest can both write, at the same path."""

    def __init__(self, kernel: Kernel, qemu_arguments: Sequence[str] = (), doubles: bool = True) -> None:
        self.kernel = kernel
        self.broken = False
        self._doubles = doubles
        self._work = Path(tempfile.mkdtemp(prefix="gpudiag-vm-"))
        self.share = self._work / "share"
        self.share.mkdir()
        with open(self._work / "disk", "wb") as disk:
            disk.truncate(256 << 20)
        self._commands = 0
        self._process: subprocess.Popen[bytes] | None = None
        self._shell, guest_shell = socket.socketpair()
        self._qmp, guest_qmp = socket.socketpair()
        self._qmp.settimeout(DEADLINE_S)
        self._qmp_lines = self._qmp.makefile("rb")
        try:
            with guest_shell, guest_qmp, open(self._work / "qemu.log", "wb") as log:
                descriptors = (guest_shell.fileno(), guest_qmp.fileno())
                self._process = subprocess.Popen([*self._command_line(*descriptors), *qemu_arguments],
                                                 pass_fds=descriptors, stdin=subprocess.DEVNULL, stdout=log, stderr=log)
            self.qmp("qmp_capabilities")
            self._read_until(b"ready\n", max(DEADLINE_S, 180), "booting")
        except BaseException:
            self.close()
            raise

    def _command_line(self, shell_fd: int, qmp_fd: int) -> list[str]:
        devices = ["intel-iommu,intremap=on", "virtio-9p-pci,fsdev=host,mount_tag=host,addr=2",
                   "virtio-9p-pci,fsdev=share,mount_tag=share,addr=6", "virtio-serial-pci,addr=7,max_ports=2",
                   "virtserialport,chardev=shell,nr=1", *topology.QEMU_DEVICES]
        return [
            # The guest dies with the test run, however that ends.
            "setpriv", "--pdeathsig", "KILL", "qemu-system-x86_64",
            # With a thread for each CPU, patching kernel text for a tracepoint crashes the guest.
            "-accel", "tcg,thread=single", "-machine", "q35", "-smp", "2", "-m", "3G",
            "-nodefaults", "-nic", "none", "-display", "none", "-no-reboot",
            # Leaves hot-plug and AER to the kernel's own PCIe drivers.
            "-global", "ICH9-LPC.acpi-pci-hotplug-with-bridge-support=off",
            "-kernel", str(self.kernel.directory / "vmlinuz"), "-append", " ".join(KERNEL_ARGUMENTS),
            "-initrd", str(build_initrd(self.kernel, self._work, self.share, self._doubles)),
            "-acpitable", f"file={build_ssdt(self._work)}", "-serial", f"file:{self._work}/console.log",
            "-chardev", f"socket,id=shell,fd={shell_fd}",
            "-chardev", f"socket,id=qmp,fd={qmp_fd}", "-mon", "chardev=qmp,mode=control",
            "-fsdev", "local,id=host,path=/,security_model=none,readonly=on,multidevs=remap",
            "-fsdev", f"local,id=share,path={self.share},security_model=none",
            "-blockdev", f"file,node-name=disk,filename={self._work}/disk",
            *(argument for device in devices for argument in ("-device", device)),
        ]

    def close(self) -> None:
        if self._process is not None:
            self._process.kill()
            self._process.wait()
        self._qmp_lines.close()
        self._qmp.close()
        self._shell.close()
        shutil.rmtree(self._work, ignore_errors=True)

    def console_log(self) -> str:
        """What the kernel has printed to the serial console."""
        return (self._work / "console.log").read_text(errors="replace")

    def _fail(self, problem: str) -> GuestError:
        self.broken = True
        logs = [path.read_text(errors="replace")[-6000:] for path in sorted(self._work.glob("*.log"))]
        return GuestError("\n".join([problem, *logs]))

    def _read_until(self, end: bytes, timeout_s: float, activity: str) -> bytes:
        received = bytearray()
        deadline = time.monotonic() + timeout_s
        while not received.endswith(end):
            self._shell.settimeout(max(deadline - time.monotonic(), 0.001))
            try:
                chunk = self._shell.recv(1 << 16)
            except OSError as error:
                raise self._fail(f"no answer from the guest while {activity}: {error}") from None
            if not chunk:
                raise self._fail(f"the guest stopped while {activity}")
            received += chunk
        return bytes(received[:-len(end)])

    def run(self, command: str, check: bool = True, timeout_s: float = DEADLINE_S) -> Completed:
        """Runs a POSIX shell command as root. With `check`, a failing exit status fails the test."""
        self._commands += 1
        mark = f"@@{self._commands}@@"
        out, err = f"/run/{self._commands}.out", f"/run/{self._commands}.err"
        self._shell.sendall((f"(eval {shlex.quote(command)}) </dev/null >{out} 2>{err}; "
                             f"echo \"{mark}$?{mark}\" >/run/status; cat {out} /run/status {err}; "
                             f"echo {mark}end\n").encode())
        reply = self._read_until(f"{mark}end\n".encode(), timeout_s, f"running {command!r}")
        stdout, status, stderr = reply.decode(errors="replace").split(mark)
        result = Completed(int(status), stdout, stderr[1:])
        assert not check or result.returncode == 0, f"{command!r} gave {result}"
        return result

    def qmp(self, command: str, verbatim: dict[str, Any] | None = None, **arguments: Any) -> Any:
        """Sends a QMP command and returns its result. Underscores in keyword arguments stand for hyphens."""
        request = {"execute": command,
                   "arguments": (verbatim or {}) | {k.replace("_", "-"): v for k, v in arguments.items()}}
        try:
            self._qmp.sendall(json.dumps(request).encode() + b"\n")
            for line in self._qmp_lines:
                reply = json.loads(line)
                assert "error" not in reply, f"QMP {request} gave {reply}"
                if "return" in reply:
                    return reply["return"]
        except OSError as error:
            raise self._fail(f"QMP {command} failed: {error}") from None
        raise self._fail(f"QEMU stopped during {command}")

    def hmp(self, command: str) -> str:
        """Sends a command to QEMU's human monitor."""
        return str(self.qmp("human-monitor-command", command_line=command))

"""Builds the output of the tools, other than lspci and the kernel, that users paste for `gpudiag doctor`."""

import itertools
import json
from typing import Optional

SMI_FAILED = ("NVIDIA-SMI has failed because it couldn't communicate with the NVIDIA driver. Make sure that the latest "
              "NVIDIA driver is installed and running.\n")
KEY_REJECTED = "modprobe: ERROR: could not insert 'nvidia': Key was rejected by service\n"
KERNEL = "6.8.0-49-generic"
FABRIC_FAILED = "Oct 07 06:12:41 box systemd[1]: Failed to start NVIDIA fabric manager service.\n"
NO_SWITCH = ("Oct 07 06:12:41 box nv-fabricmanager[9]: request to query NVSwitch device information from NVSwitch "
             "driver failed with error:WARNING Nothing to do [NV_WARN_NOTHING_TO_DO]\n")
WELL = " 30%   31C    P8       16W / 150W"
DEAD = "ERR!  ERR! ERR!       ERR! / ERR!"
ROCM_WELL = "0x744c,  4907  41.0°C  17.0W  N/A, N/A, 0  26Mhz  96Mhz  0%  auto  303.0W  2%  0%"
ROCM_DEAD = "0x744c,  4907  N/A  N/A  N/A, N/A, 0  None  None  0%  unknown  Unsupported  0%  0%"


def smi_table(*readings: str, ecc: str = "0") -> str:
    """GPU N is on bus N + 1."""
    return "".join(f"|   {index}  NVIDIA A10        On  | 00000000:{index + 1:02X}:00.0 Off |      {ecc} |\n"
                   f"|{row} |   4MiB / 23028MiB |   0%   Default |\n" for index, row in enumerate(readings))


def matrix(links: list[int]) -> str:
    """`nvidia-smi topo -m` on switches, given each GPU's number of NVLinks."""
    def cell(a: int, b: int) -> str:
        return " X " if a == b else f"NV{min(links[a], links[b])}" if links[a] and links[b] else "SYS"

    gpus = range(len(links))
    return ("".join(f"\tGPU{a}" for a in gpus) + "\tCPU Affinity\tNUMA Affinity\n"
            + "".join(f"GPU{a}\t" + "\t".join(cell(a, b) for b in gpus) + "\t0-47\t0\n" for a in gpus))


def rocm_table(*rows: str) -> str:
    return ("===== ROCm System Management Interface =====\n"
            "Device  Node  IDs  Temp  Power  Partitions  SCLK  MCLK  Fan  Perf  PwrCap  VRAM%  GPU%\n"
            + "".join(f"{index}  {index + 1}  {row}\n" for index, row in enumerate(rows))
            + "===== End of ROCm SMI Log =====\n")


def amd_metric(*errors: int) -> str:
    return "".join(f"GPU: {index}\n    PCIE:\n        WIDTH: 16\n        SPEED: 32 GT/s\n        REPLAY_COUNT: 0\n"
                   f"    ECC:\n        TOTAL_CORRECTABLE_COUNT: 3\n        TOTAL_UNCORRECTABLE_COUNT: {count}\n"
                   for index, count in enumerate(errors))


def dcgm(*rows: tuple[str, str]) -> str:
    """A long result goes on in further rows."""
    return "".join(f"| {label if at == 0 else '':<26}| {result[at:at + 45]:<47}|\n"
                   for label, result in [("Diagnostic", "Result"), *rows] for at in range(0, len(result), 45))


def qemu(error: str, device: str = "0000:01:00.0") -> str:
    return f"qemu-system-x86_64: -device vfio-pci,host={device},id=hostdev0: vfio {device}: {error}\n"


def dkms_build(module: str, kernel: str = KERNEL) -> str:
    return (f"Error! Bad return status for module build on kernel: {kernel} (x86_64)\n"
            f"Consult /var/lib/dkms/{module}/1.0/build/make.log for more information.\n")


def lshw(heading: str, configuration: str = "latency=0", vendor: str = "NVIDIA Corporation") -> str:
    return (f"  *-{heading}\n       description: 3D controller\n       product: GA107M [GeForce RTX 3050 Mobile]\n"
            f"       vendor: {vendor}\n       bus info: pci@0000:01:00.0\n       configuration: {configuration}\n")


def inxi(driver: str, rest: str = "bus-ID: 01:00.0 chip-ID: 10de:2204") -> str:
    return ("Graphics:\n  Device-1: Intel Alder Lake-S GT1 driver: i915 v: kernel bus-ID: 00:02.0\n"
            f"  Device-2: NVIDIA GA102 [GeForce RTX 3090] vendor: Acme driver:\n    {driver} {rest}\n"
            "  Device-3: Acme Camera driver: N/A type: USB bus-ID: 3-6:7\n"
            "  Display: x11 server: X.Org driver: N/A\nAudio:\n  Device-1: NVIDIA driver: N/A bus-ID: 01:00.1\n")


def smi_xml(*elements: str, generation: int = 4, bus: int = 1) -> str:
    """`nvidia-smi -q -x` of a busy GPU."""
    return ('<?xml version="1.0" ?>\n<nvidia_smi_log>\n' f'\t<gpu id="00000000:{bus:02X}:00.0">\n'
            + "".join(f"\t\t{element}\n".replace("><", ">\n\t\t<") for element in [
                *elements,
                f"<pcie_gen><max_link_gen>4</max_link_gen><current_link_gen>{generation}</current_link_gen></pcie_gen>",
                "<max_link_width>16x</max_link_width><current_link_width>16x</current_link_width>",
                "<performance_state>P0</performance_state><gpu_util>99 %</gpu_util>"])
            + "\t</gpu>\n</nvidia_smi_log>\n")


def xml_ecc(volatile: int, aggregate: int) -> str:
    return (f"<ecc_errors><volatile><dram_uncorrectable>{volatile}</dram_uncorrectable></volatile>"
            f"<aggregate><dram_uncorrectable>{aggregate}</dram_uncorrectable></aggregate></ecc_errors>")


def rocm_json(*replays: int, indent: Optional[int] = None) -> str:
    cards = {f"card{index}": {"PCIe Replay Count": str(count), "PCI Bus": f"0000:{index + 1:02X}:00.0"}
             for index, count in enumerate(replays)}
    return json.dumps(cards | {"system": {"Driver version": "6.8.5"}}, indent=indent) + "\n"


def amd_json(errors: int = 0, speed: int = 16) -> str:
    """`amd-smi static --json` and then `amd-smi metric --json`, of a busy GPU."""
    def rate(value: int) -> dict[str, object]:
        return {"value": value, "unit": "GT/s"}

    static = {"gpu": 0, "bus": {"bdf": "0000:01:00.0", "max_pcie_width": 16, "max_pcie_speed": rate(16)}}
    metric = {"gpu": 0, "usage": {"gfx_activity": {"value": 99, "unit": "%"}, "vcn_activity": [0, "N/A"]},
              "pcie": {"width": 16, "speed": rate(speed)}, "ecc": {"total_uncorrectable_count": errors}}
    return json.dumps([static], indent=4) + "\n" + json.dumps({"gpu_data": [metric]}, indent=4) + "\n"


def void_dkms(outcome: str, module: str = "nvidia-580.1.2", kernel: str = KERNEL, step: str = "Building") -> str:
    return f"{step} DKMS module '{module}' for kernel-{kernel}... {outcome}\n"


def pdsh(**outputs: str) -> str:
    """The hosts' lines come mixed."""
    rows = itertools.zip_longest(*([f"{host}: {line}\n" for line in text.splitlines()]
                                   for host, text in outputs.items()), fillvalue="")
    return "".join(line for row in rows for line in row)

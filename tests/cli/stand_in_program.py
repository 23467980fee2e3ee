"""Acts as a CUDA program and its driver would, with a dump from a real GPU. Each argument is one action."""

import ctypes
import gzip
import os
import sys
import threading
import time
from pathlib import Path

cuda = ctypes.CDLL("libcuda.so.1")


def named_by(variable: str) -> Path:
    return Path(os.environ[variable].replace("%p", str(os.getpid())))


def launch(kernel: str, blocks: str = "2", count: str = "1") -> None:
    address = ctypes.c_void_p()
    assert cuda.cuGetProcAddress_v2(b"cuLaunchKernel", ctypes.byref(address)) == 0
    function = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_char_p, *[ctypes.c_size_t] * 10)(address.value or 0)
    for _ in range(int(count)):
        assert function(kernel.encode(), int(blocks), 1, 1, 64, 1, 1, 8, 9, 10, 11) == 0


def inject() -> None:
    ctypes.CDLL(os.environ["CUDA_INJECTION64_PATH"]).InitializeInjection()


def begin_capture(refusal: str = "0") -> None:
    assert cuda.cuStreamBeginCapture_v2(ctypes.c_size_t(int(refusal))) == int(refusal)


def end_capture() -> None:
    cuda.cuStreamEndCapture()


def copy(size: str) -> None:
    cuda.cuMemcpyHtoDAsync_v2(None, None, ctypes.c_size_t(int(size)))


def sync(result: str = "0", seconds: str = "0") -> None:
    ctypes.c_int.in_dll(cuda, "sync_result").value = int(result)
    ctypes.c_int.in_dll(cuda, "sync_seconds").value = int(seconds)
    assert cuda.cuCtxSynchronize() == int(result)


def write_dump(name: str, size: str = "") -> None:
    content = gzip.decompress((Path(__file__).parent.parent / f"data/triage/{name}.core.gz").read_bytes())
    with named_by("CUDA_COREDUMP_FILE").open("wb", buffering=0) as file:
        file.write(content[:1000])
        time.sleep(0.1)
        file.write(content[1000:int(size or len(content))])


def dump(name: str, size: str = "") -> None:
    write_dump(name, size)
    os._exit(134)


def answer(pipe: int, name: str) -> None:
    """After a dump on request, the driver logs an Xid and fails the program's calls."""
    os.read(pipe, 1)
    write_dump(name)
    log("NVRM: Xid (PCI:0000:00:06): 43, pid=1, name=app")
    sync("719")
    os._exit(3)


def listen(name: str = "") -> None:
    """Without a name, the request is never answered."""
    os.mkfifo(named_by("CUDA_COREDUMP_PIPE"))
    pipe = os.open(named_by("CUDA_COREDUMP_PIPE"), os.O_RDWR)
    if name:
        threading.Thread(target=answer, args=(pipe, name), daemon=True).start()


def log(*message: str) -> None:
    with open(os.environ["GPUDIAG_KMSG"], "a") as file:
        file.write(f"4,{file.tell() + 1},{time.monotonic_ns() // 1000},-;{'='.join(message)}\n")


def say(text: str) -> None:
    print(text, flush=True)


def sleep(seconds: str) -> None:
    time.sleep(float(seconds))


for action in sys.argv[1:]:
    verb, *arguments = action.split("=")
    globals()[verb](*arguments)

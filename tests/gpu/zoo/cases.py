"""The zoo's programs, and what would be right to say of each. Model-labelled, before any report on them was seen."""

from dataclasses import dataclass

CAPTURE, PROFILER, NSYS = "capture", "profiler", "nsys"
# Lighter ways to record, whose first advice should be that of a capture.
SAMPLE, ATTACH = "sample", "attach"
ANY = (CAPTURE, PROFILER, NSYS)
TORCH, JAX, CUPY, CUDA = "python3 with_torch.py", "python3 with_jax.py", "python3 with_cupy.py", "./with_cuda"


@dataclass(frozen=True)
class Case:
    name: str
    command: str  # It ends with the number of timed steps, and the variant follows.
    ids: tuple[str, ...] = ()  # Each is right as the first finding. A healthy program has none.
    word: str = ""  # A pattern that the advice should match. Under gpu.compute-bound it must.
    evidence: tuple[str, ...] = ANY  # The kinds of trace that show the mistake.
    whole: bool = False  # Whether torch.profiler sees the start-up too.
    nsys: bool = False
    queue_s: int = 0  # About how far the GPU falls behind. Attaching waits for that work.

    @property
    def variants(self) -> tuple[str, ...]:
        return ("mistaken", "fixed") if self.ids else ("healthy",)

    @property
    def kinds(self) -> list[str]:
        return [CAPTURE, SAMPLE, ATTACH] + [PROFILER] * self.command.startswith(TORCH) + [NSYS] * self.nsys


IN_STREAM = ("copy.not-overlapped", "link.transfer-wait")
KERNELS = ("gpu.compute-bound",)

CASES = [
    Case("no-workers", f"{TORCH} classify_photos 20", ("host.data-loading",), "workers", (CAPTURE, PROFILER)),
    Case("few-workers", f"{TORCH} classify_noisy_photos 32", ("host.data-loading",), "workers", (CAPTURE, PROFILER)),
    Case("print-loss", f"{TORCH} classify_from_memory 32", ("host.sync",), r"\bitem\b"),
    Case("item-per-parameter", f"{TORCH} watch_gradients 20", ("host.sync",), r"\bitem\b", nsys=True),
    Case("if-tensor", f"{TORCH} score_checked 60", ("host.sync",), "is_nonzero|bool|item|with_torch"),
    Case("empty-cache", f"{TORCH} language_frugal 20", ("host.allocator",), "empty_?cache"),
    Case("pageable-batches", f"{TORCH} fit_features 24", ("copy.pageable",), r"\bpin", whole=True),
    Case("host-weights", f"{TORCH} score_offloaded 60", IN_STREAM, "keep|resident|once", whole=True),
    Case("eager-decode", f"{TORCH} generate_one 80", ("host.launch-overhead",), "graph"),
    Case("slow-python", f"{TORCH} language_resumed 20", ("host.python",), "decayed_rate", (CAPTURE, PROFILER)),
    Case("gc-collect", f"{TORCH} language_tidy 20", ("host.gc",), "collect", (CAPTURE, PROFILER)),
    Case("busy-thread", f"{TORCH} score_beside_statistics 20", ("host.gil",), "count_words", (CAPTURE,)),
    Case("checkpoints", f"{TORCH} language_saved 30", ("host.python", "host.native", "host.blocked"),
         r"\b_?save\b|write_record", (CAPTURE, PROFILER)),
    Case("fp32-products", f"{TORCH} fit_in_float 20", KERNELS, "TF32", whole=True),
    Case("nchw", f"{TORCH} classify_on_device 24", KERNELS, "channels.last"),
    Case("no-jit", f"{JAX} regress_small 60", ("host.launch-overhead",), "jit|graph"),
    Case("unfused", f"{CUPY} price_options 160", KERNELS, r"\bfus(e|ing|ion)"),
    Case("malloc-per-frame", f"{CUDA} filter_frames 160", ("host.allocator",), "cudaMalloc|cudaFree", nsys=True),
    Case("sync-per-kernel", f"{CUDA} simulate_checked 160", ("host.sync",), "cudaDeviceSynchronize"),
    Case("tiny-copies", f"{CUDA} ingest_records 160", ("copy.tiny",)),
    Case("mapped-memory", f"{CUDA} calibrate_samples 120", ("link.zero-copy",), "calibrate", (CAPTURE,), queue_s=2),
    Case("serial-uploads", f"{CUDA} stream_frames 80", IN_STREAM, "stream", queue_s=4),
    Case("blocking-read", f"{CUDA} work_off_jobs 80", ("host.blocked",), r"\bread\b", (CAPTURE, NSYS), nsys=True),
    Case("healthy-loader", f"{TORCH} classify_and_log 40"),
    Case("healthy-compiled", f"{TORCH} fit_compiled 40"),
    Case("healthy-decode", f"{TORCH} generate_many 100", queue_s=1),
    Case("healthy-jax", f"{JAX} regress_large 80"),
    Case("healthy-cupy", f"{CUPY} propagate_waves 160"),
    Case("healthy-cuda", f"{CUDA} simulate_large 100"),
]

"""PyTorch's side of the report. It takes the timings of timings.js, in microseconds a call.

torch_speeds.py facts          prints the versions, and the path of PyTorch's own NCCL
torch_speeds.py time JSON      runs one rank; speeds.js has the fields
"""

import datetime
import importlib.util
import json
import os
import platform
import statistics
import sys
import time

SAMPLES = 5
SHORT_BYTES = 1024


def facts():
    if importlib.util.find_spec("torch") is None:
        return {"missing": "this Python has no PyTorch. Name one that has with --python"}
    import torch
    import torch.distributed as dist

    found = {"version": torch.__version__, "python": platform.python_version()}
    if torch.cuda.is_available() and dist.is_available() and dist.is_nccl_available():
        found["nccl"] = ".".join(str(part) for part in torch.cuda.nccl.version())
    copies = (os.path.join(folder, "nvidia", "nccl", "lib", "libnccl.so.2") for folder in sys.path)
    found["library"] = next(filter(os.path.exists, copies), None)
    return found


def timings(job):
    import torch
    import torch.distributed as dist

    size, rounds, rank = job["bytes"], job["rounds"], job["rank"]
    on_gpu = job["device"] == "cuda"
    if on_gpu:
        torch.cuda.set_device(rank % torch.cuda.device_count())
    dtypes = {"f32": torch.float32, "bf16": torch.bfloat16, "f16": torch.float16}

    def zeros(name, byte_count, extra=0):
        width = torch.finfo(dtypes[name]).bits // 8
        return torch.zeros(byte_count // width + extra, dtype=dtypes[name], device=job["device"])

    def wait():
        if on_gpu:
            torch.cuda.current_stream().synchronize()

    def timed(count, call, waits_for_each):
        samples = []
        for _ in range(SAMPLES + 1):
            start = time.perf_counter()
            for index in range(count):
                call(index)
                if waits_for_each:
                    wait()
            wait()
            samples.append(1e6 * (time.perf_counter() - start) / count)
        return statistics.median(samples[1:])

    dist.init_process_group(
        "nccl" if on_gpu else "gloo",
        init_method="file://" + job["meeting"],
        rank=rank,
        world_size=job["ranks"],
        timeout=datetime.timedelta(seconds=60),
    )
    times = {}
    if "folds" in job["measures"]:
        for name in dtypes:
            source, target = zeros(name, size, 1), zeros(name, size)
            for shift in (0, 1):
                operand = source[shift : shift + len(target)]
                times[f"{name} {shift}"] = timed(rounds, lambda _: target.add_(operand), False)
    if "short" in job["measures"]:
        tensors = [zeros("f32", SHORT_BYTES) for _ in range(4 * rounds)]
        times["awaited"] = timed(len(tensors), lambda _: dist.all_reduce(tensors[0]), True)
        times["queued"] = timed(len(tensors), lambda index: dist.all_reduce(tensors[index]), False)
    if "long" in job["measures"]:
        for name in ("f32", "bf16"):
            tensor = zeros(name, size)
            times[f"long {name}"] = timed(-(-rounds // 10), lambda _: dist.all_reduce(tensor), True)
    dist.destroy_process_group()
    return times


print("RESULT", json.dumps(facts() if sys.argv[1] == "facts" else timings(json.loads(sys.argv[2]))), flush=True)

"""The kernels, compiled for real GPUs without one.

`python -m tests.render.test_triton_binaries 90` prints the facts of each binary for sm90.
"""

import json
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
import torch

from tvdata.plan.table import PASTED, Launch

triton = pytest.importorskip("triton")
pytestmark = pytest.mark.slow

# Source dtype, target dtype, and the launch's fields where they differ from a plain RGB resize.
VARIANTS = {
    "resize": (torch.uint8, torch.float32, {}),
    "resize to bfloat16": (torch.uint8, torch.bfloat16, {}),
    "resize, five channels": (torch.uint16, torch.float16, {"channels": 5}),
    "resize, ops": (torch.uint8, torch.float32, {"slots": 1}),
    "warp": (torch.uint8, torch.float32, {"warps": True}),
    "warp, mask": (torch.uint8, torch.int64, {"channels": 1, "warps": True}),
    "everything": (torch.float32, torch.float32, {"warps": True, "taps": 3, "slots": 1, "statistics": True}),
    "warp, far apart": (torch.uint8, torch.float32, {"warps": True, "slots": 1, "stride": 2**31}),
    "pieces": (torch.float32, torch.float32, {"warps": True, "slots": 1, "pieces": 4}),
    "everything, grey": (torch.float32, torch.float64, {"channels": 1, "warps": True, "taps": 3, "slots": 1}),
}


class Absent:
    """Stands in for the driver of a GPU, as far as compiling needs one."""

    def __init__(self, capability):
        self.capability = capability

    def get_current_target(self):
        return triton.backends.compiler.GPUTarget("cuda", self.capability, 32)

    def get_current_device(self):
        return self.capability

    def get_current_stream(self, device):
        return 0


def binaries(source, target, rows=2, size=224, offset=0, *, stride=3, **fields):
    """Return what the backend would launch for a pass, compiled by Triton's own launch path."""
    from tvdata.render import triton as backend

    def buffer(dtype, *shape):
        return torch.empty(offset + int(np.prod(shape)), dtype=dtype)[offset:].view(shape)

    plain = {"channels": 3, "kept": 1, "clips": 1, "slots": 0, "taps": 0, "warps": False, "statistics": False}
    launch = Launch(np.empty(rows), np.empty(rows), height=size, width=size, elements=0, **plain | fields)
    launch.floats, launch.ints = np.full((rows, launch.columns), size), np.full((rows, PASTED), stride)
    launch.uploaded = buffer(torch.float32, rows, launch.columns), buffer(torch.int64, rows, PASTED)
    found, run = [], triton.JITFunction.run

    def compile_only(self, *arguments, warmup, **options):
        found.append(run(self, *arguments, warmup=True, **options))

    with mock.patch.object(triton.JITFunction, "run", compile_only):
        spare = buffer(torch.float32, 1)
        backend.run([launch], buffer(source, 1), spare, spare, buffer(target, 1))
    return found


def crosswise(code):
    """Count the loads and stores of whole tiles, and those whose threads do not lie along x."""
    along_x = re.findall(r"(#\w+) = .*sizePerThread = \[1, 1\], threadsPerWarp = \[1, 32\]", code)
    layouts = re.findall(r"tt\.(?:load|store) .*tensor<\d\d+x\d\d+x!tt\.ptr<\w+>, (#\w+)>", code)
    return [len(layouts), sum(layout not in along_x for layout in layouts)]


def facts(binary):
    with tempfile.NamedTemporaryFile(suffix=".cubin") as file:
        Path(file.name).write_bytes(binary.asm["cubin"])
        usage = subprocess.check_output(
            [triton.knobs.nvidia.cuobjdump.path, "-res-usage", file.name], text=True
        )
    numbers = {name: int(number) for name, number in re.findall(r"([A-Z]+):(\d+)", usage)}
    return {
        "registers": numbers["REG"],
        "spilled": numbers["STACK"] + numbers["LOCAL"],
        "flushes": bool(re.search(r"(fma|mul)[.\w]*\.ftz", binary.asm["ptx"])),
        "wide": bool(re.search(r"(ld|st)\.global[.\w]*\.v\d", binary.asm["ptx"])),
        "crosswise": crosswise(binary.asm["ttgir"]),
        "atomics": bool(re.search(r"\b(atom|red)\.[.\w]*\.f(16|32|64)", binary.asm["ptx"])),
    }


def report(capability, names):
    triton.runtime.driver.set_active(Absent(capability))
    found = {}
    for name in names:
        source, target, fields = VARIANTS[name]
        first = binaries(source, target, **fields)
        others = [
            binaries(
                source,
                target,
                *case,
                **{key: n if key in ("slots", "taps", "pieces") else v for key, v in fields.items()},
            )
            for n, *case in [(16, 1, 1, 1), (1, 16, 512, 3), (7, 70000, 33, 4)]
        ]
        for number, binary in enumerate(first):
            variants = len({binary.hash, *(other[number].hash for other in others)})
            found[f"{name}: {binary.name}"] = facts(binary) | {"variants": variants}
    return found


@pytest.fixture(scope="module", params=[80, 90])
def capability(request):
    return request.param


@pytest.fixture(scope="module")
def compiled(capability):
    names = list(VARIANTS) if capability == 90 else ["resize", "warp, mask", "everything"]
    environment = os.environ | {"TRITON_INTERPRET": "0"}
    command = [sys.executable, "-m", "tests.render.test_triton_binaries", str(capability), *names]
    done = subprocess.run(
        command, cwd=Path(__file__).parents[2], env=environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    found = json.loads(done.stdout)
    assert len(found) == len(names) + 1
    return found


def test_nothing_spills(compiled):
    assert {name: each["spilled"] for name, each in compiled.items()} == dict.fromkeys(compiled, 0)


def test_the_plain_resize_leaves_room_for_many_warps(compiled, capability):
    assert compiled["resize: render"]["registers"] <= {80: 128, 90: 96}[capability]


def test_sizes_counts_and_alignment_select_the_same_binary(compiled):
    assert {name: each["variants"] for name, each in compiled.items()} == dict.fromkeys(compiled, 1)


def test_tiles_are_accessed_along_x_and_one_element_at_a_time(compiled):
    for name, each in compiled.items():
        if name.endswith("render"):
            accesses, crosswise = each["crosswise"]
            assert (accesses > 0, crosswise, each["wide"]) == (True, 0, False), name


def test_the_resize_keeps_the_subnormals_that_integers_are_read_as(compiled):
    assert not compiled["resize: render"]["flushes"]


def test_no_sum_depends_on_the_order_of_programs(compiled):
    assert not [name for name, each in compiled.items() if each["atomics"]]


if __name__ == "__main__":
    print(json.dumps(report(int(sys.argv[1]), sys.argv[2:] or VARIANTS), indent=1))

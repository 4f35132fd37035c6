"""Runs the product's CUDA kernels on the CPU: their real source, compiled as C++.

Blocks run one after the other. Each has one thread, unless DOUBLE_THREADS gives more to the kernels whose threads work
together.
"""

import ctypes
import functools
import hashlib
import os
import subprocess
import tempfile
from pathlib import Path

_VISION = Path(__file__).parents[3] / "edgeinfer/vision"
_PROGRAM = """
#include <algorithm>
#include <cmath>
#include <cstring>
#include <mutex>
#include <pthread.h>
#include <thread>
#include <vector>
#define __device__
#define __global__
#define __shared__ static
#define __syncthreads() if (blockDim.x > 1) pthread_barrier_wait(&barrier)
#define __fmul_rn(a, b) ((a) * (b))
#define atomicAdd(count, more) __atomic_fetch_add(count, more, __ATOMIC_RELAXED)
#define __launch_bounds__(threads)
#define asm(...) half = half_bits(value)
using std::isfinite, std::max, std::min;
struct Index { int x, y, z; } blockIdx, blockDim;
thread_local Index threadIdx;
pthread_barrier_t barrier;
std::mutex gpu, atomic;
void atomicMin(int* least, int value) { std::lock_guard alone(atomic); *least = min(*least, value); }
unsigned __float_as_uint(float value) { unsigned bits; memcpy(&bits, &value, 4); return bits; }
float __uint_as_float(unsigned bits) { float value; memcpy(&value, &bits, 4); return value; }
unsigned short half_bits(_Float16 value) { unsigned short bits; memcpy(&bits, &value, 2); return bits; }
%s
template <class Kernel> void launch(Index grid, int threads, Kernel kernel) {
  std::lock_guard alone(gpu);
  blockDim = {threads, 1, 1};
  pthread_barrier_init(&barrier, nullptr, threads);
  for (blockIdx.z = 0; blockIdx.z < grid.z; blockIdx.z++)
    for (blockIdx.y = 0; blockIdx.y < grid.y; blockIdx.y++)
      for (blockIdx.x = 0; blockIdx.x < grid.x; blockIdx.x++) {
        std::vector<std::thread> others;
        for (int x = 1; x < threads; x++) others.emplace_back([=] { threadIdx.x = x; kernel(); });
        kernel();
        for (auto& other : others) other.join();
      }
}
Index flat(const int* sizes) { return {sizes[0] * sizes[3], sizes[1] * sizes[4], sizes[2]}; }
extern "C" {
int target_bytes = sizeof(Target), job_bytes = sizeof(Job);
void run_prepare(int* sizes, int, Frame** frames, Target* target) {
  launch(flat(sizes), 1, [=] { prepare(*frames, *target); });
}
void run_find_boxes(int* sizes, int, Job* job) { launch(flat(sizes), 1, [=] { find_boxes(*job); }); }
void run_sort_boxes(int* sizes, int threads, Job* job) {
  launch({sizes[0], sizes[1], sizes[2]}, threads, [=] { sort_boxes(*job); });
}
void run_suppress_boxes(int* sizes, int threads, Job* job) {
  launch({sizes[0], sizes[1], sizes[2]}, threads, [=] { suppress_boxes(*job); });
}
}
"""


@functools.cache
def _library():
    program = (_PROGRAM % "".join(path.read_text() for path in sorted(_VISION.rglob("*.cu")))).encode()
    flags = ["-std=c++17", "-O1", "-fno-strict-aliasing", "-ffp-contract=off", *os.environ.get("CXXFLAGS", "").split()]
    digest = hashlib.sha256(program + " ".join(flags).encode()).hexdigest()
    path = Path(tempfile.gettempdir(), f"edgeinfer-kernel-{os.getuid()}-{digest}.so")
    if not path.exists():
        draft = path.with_suffix(f".{os.getpid()}")
        subprocess.run(["c++", *flags, "-shared", "-fPIC", "-xc++", "-o", draft, "-"], input=program, check=True)
        draft.replace(path)
    return ctypes.CDLL(str(path))


def launcher(name, sizes, arguments):
    """As in CUDA, the arguments are copied at the launch."""
    library, threads = _library(), int(os.environ.get("DOUBLE_THREADS", 1))
    target, job = (ctypes.c_int.in_dll(library, each).value for each in ("target_bytes", "job_bytes"))
    copies = [
        ctypes.string_at(arguments[n], size) for n, size in enumerate([8, target] if name == "prepare" else [job])
    ]
    return lambda: library[f"run_{name}"]((ctypes.c_int * 6)(*sizes), threads, *copies)

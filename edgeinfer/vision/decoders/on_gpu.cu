// From a YOLO's raw output to the boxes that are kept, in three kernels. The batch's row is blockIdx.y.
// The arithmetic is that of yolo.py and nms.py, bit for bit. After a change, run tools/kernel, and keep the structs in
// step with on_gpu.py.

const int GROUP = 32, SLICES = 16;  // of sort_boxes
const int WINDOW = 1024;            // the threads of suppress_boxes

struct alignas(16) Box {
  float left, top, right, bottom, score;
  int anchor;
  int number;  // of its class
  int row;
};

struct Thresholds {
  float confidence, iou;
  int limit, max_candidates, across_classes;
};

// Steps count the output's elements. Each list of boxes has a place for every anchor of every row.
struct Job {
  const void* output;
  long long row_step, anchor_step, value_step;
  int is_half, anchors, classes, has_objectness, extras;  // the extras follow the classes
  const Thresholds* thresholds;  // followed by a byte for each class, which says whether it is wanted
  Box *found, *sorted;
  int* found_counts;
  Box* kept;  // in the host's memory, as are the next two
  float* kept_extras;
  int* kept_counts;
};

__device__ inline float from_half(unsigned short half) {
  unsigned sign = (half & 0x8000u) << 16, rest = (half & 0x7FFFu) << 13;
  if (rest >= 0x7C00u << 13) return __uint_as_float(sign | rest | 0x7F800000u);
  return __uint_as_float(sign | rest) * __uint_as_float(0x77800000u);  // the exponents' biases differ by 112
}

__device__ inline float value_of(const Job& job, int anchor, int value) {
  long long at = blockIdx.y * job.row_step + anchor * job.anchor_step + value * job.value_step;
  return job.is_half ? from_half(((const unsigned short*)job.output)[at]) : ((const float*)job.output)[at];
}

__device__ inline int first_class(const Job& job) { return 4 + job.has_objectness; }

__device__ inline Box* of_this_row(const Job& job, Box* list) { return list + (long long)blockIdx.y * job.anchors; }

// A thread looks at one anchor, and adds its box to `found` if that scores well enough.
extern "C" __global__ void find_boxes(Job job) {
  int anchor = blockIdx.x * blockDim.x + threadIdx.x;
  if (anchor >= job.anchors) return;
  float confidence = job.thresholds->confidence;
  float objectness = job.has_objectness ? value_of(job, anchor, 4) : 1;
  if (job.has_objectness && !(objectness > confidence)) return;

  float best = confidence;
  int number = -1;
  bool has_nan = false;
#pragma unroll 16
  for (int each = 0; each < job.classes; each++) {
    float score = value_of(job, anchor, first_class(job) + each) * objectness;
    has_nan |= score != score;
    if (score > best) best = score, number = each;
  }
  if (number < 0 || has_nan || !((const unsigned char*)(job.thresholds + 1))[number]) return;

  float x = value_of(job, anchor, 0), y = value_of(job, anchor, 1);
  float across = __fmul_rn(value_of(job, anchor, 2), 0.5f), down = __fmul_rn(value_of(job, anchor, 3), 0.5f);
  Box box = {x - across, y - down, x + across, y + down, best, anchor, number, (int)blockIdx.y};
  if (isfinite(box.left) && isfinite(box.top) && isfinite(box.right) && isfinite(box.bottom)) {
    of_this_row(job, job.found)[atomicAdd(&job.found_counts[blockIdx.y], 1)] = box;
  }
}

// A box's place is the number of boxes that come before it. Counting is quadratic, but all of it runs at once: a block
// takes a group of boxes, and a thread compares one of those with a slice of all.
extern "C" __global__ void sort_boxes(Job job) {
  __shared__ int places[GROUP];
  const Box* found = of_this_row(job, job.found);
  int count = job.found_counts[blockIdx.y], first = blockIdx.x * GROUP, size = min(GROUP, count - first);
  if (size <= 0) return;
  for (int ours = threadIdx.x; ours < size; ours += blockDim.x) places[ours] = 0;
  __syncthreads();
  for (int task = threadIdx.x; task < GROUP * SLICES; task += blockDim.x) {
    int ours = task % GROUP, before = 0;
    if (ours >= size) continue;
    Box box = found[first + ours];
#pragma unroll 8
    for (int other = task / GROUP; other < count; other += SLICES) {
      float score = found[other].score;
      before += (score > box.score) | ((score == box.score) & (found[other].anchor < box.anchor));
    }
    atomicAdd(&places[ours], before);
  }
  __syncthreads();
  for (int ours = threadIdx.x; ours < size; ours += blockDim.x) {
    of_this_row(job, job.sorted)[places[ours]] = found[first + ours];
  }
}

// __fmul_rn keeps the compiler from fusing a product with a sum, which would round otherwise than the CPU does.
__device__ inline float area_of(const Box& box) { return __fmul_rn(box.right - box.left, box.bottom - box.top); }

__device__ inline bool suppresses(const Box& better, const Box& box, const Thresholds& thresholds) {
  if (better.number != box.number && !thresholds.across_classes) return false;
  float height = fminf(better.bottom, box.bottom) - fmaxf(better.top, box.top);
  float shared = __fmul_rn(fminf(better.right, box.right) - fmaxf(better.left, box.left), height);
  return height > 0 && shared > 0 && shared > (area_of(better) + area_of(box) - shared) * thresholds.iou;
}

// One block takes a row's boxes a window at a time, with a thread for each. In each round, the best box that still
// stands wins, and suppresses others. The block is through with `found`, and so lists the winners there, until they all
// go to the host at the end.
extern "C" __global__ void __launch_bounds__(WINDOW) suppress_boxes(Job job) {
  __shared__ Box window[WINDOW];
  __shared__ int best[3];  // rounds take these in turn, so that one can be cleared while two are in use
  const Thresholds thresholds = *job.thresholds;
  const Box* sorted = of_this_row(job, job.sorted);
  Box* winners = of_this_row(job, job.found);
  int ours = threadIdx.x, threads = blockDim.x;
  int count = min(job.found_counts[blockIdx.y], thresholds.max_candidates), kept = 0;

  for (int first = 0; first < count && kept < thresholds.limit; first += threads) {
    Box box = window[ours] = sorted[min(first + ours, count - 1)];
    bool stands = first + ours < count;
    for (int winner = 0; winner < kept && stands; winner++) stands = !suppresses(winners[winner], box, thresholds);
    if (ours == 0) best[0] = best[1] = WINDOW;
    __syncthreads();
    for (int turn = 0; kept < thresholds.limit; turn = (turn + 1) % 3) {
      if (stands) atomicMin(&best[turn], ours);
      __syncthreads();
      int next = best[turn];
      if (next == WINDOW) break;
      if (ours == 0) best[(turn + 2) % 3] = WINDOW;
      if (ours == next) winners[kept] = box;
      stands = stands && ours != next && !suppresses(window[next], box, thresholds);
      kept++;
    }
    __syncthreads();
  }

  for (int each = ours; each < kept; each += threads) of_this_row(job, job.kept)[each] = winners[each];
  float* extras = job.kept_extras + (long long)blockIdx.y * job.anchors * job.extras;
  for (int each = ours; each < kept * job.extras; each += threads) {
    extras[each] = value_of(job, winners[each / job.extras].anchor, first_class(job) + job.classes + each % job.extras);
  }
  if (ours == 0) job.kept_counts[blockIdx.y] = kept;
}

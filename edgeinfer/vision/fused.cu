// From camera frames to an engine's input in one pass: colour, resize, normalisation, layout and type.
// A thread makes one pixel. After a change, run tools/kernel, and keep the structs in step with fused.py.

struct Component {
  const unsigned char* first;
  long long stride;
  int step, x_shift, y_shift;
};

// One direction of a Fit: `count` of the model's pixels from `first` on are scaled from the frame's, from `origin` on.
struct Axis {
  int region_first, region_count;  // nothing outside these is read
  int first, count;
  float origin, scale;
};

// The host writes it for each run, so that one captured graph serves frames of any size and format.
struct Frame {
  Component components[3];
  Axis across, down;
  float to_rgb[12];
  int is_yuv, black;
};

enum Type { FLOAT32 = 1, UINT8 = 2, INT8 = 3, FLOAT16 = 10, BFLOAT16 = 16 };
enum Filter { LINEAR, PILLOW_BILINEAR, PILLOW_BICUBIC };

// Steps and starts count elements.
struct Target {
  void* data;
  long long frame_step, row_step, pixel_step, channel_starts[3];
  const float* offsets;  // what is added: one for each channel, or one for each channel and pixel
  int offsets_per_channel;
  float gains[3];
  int width, height, channels;
  int type, filter, is_bgr, grey;
};

struct Color {
  float red, green, blue;
};

// The frame's pixels that one of the model's is made from, in one direction.
struct Taps {
  int first, end;
  float centre, squeeze;
};

__device__ inline float to_byte(float value) { return floorf(fminf(fmaxf(value, 0.0f), 255.0f) + 0.5f); }

__device__ inline Color to_bytes(Color color) {
  return {to_byte(color.red), to_byte(color.green), to_byte(color.blue)};
}

__device__ inline float read(const Component& component, int x, int y) {
  return component.first[(y >> component.y_shift) * component.stride +
                         (long long)(x >> component.x_shift) * component.step];
}

__device__ inline Color color_at(const Frame& frame, int x, int y) {
  float a = read(frame.components[0], x, y), b = read(frame.components[1], x, y), c = read(frame.components[2], x, y);
  if (!frame.is_yuv) return {a, b, c};
  a = fmaxf(a, frame.black);
  const float* m = frame.to_rgb;
  return {to_byte(m[0] * a + m[1] * b + m[2] * c + m[3]), to_byte(m[4] * a + m[5] * b + m[6] * c + m[7]),
          to_byte(m[8] * a + m[9] * b + m[10] * c + m[11])};
}

// Pillow's filters widen as they shrink. OpenCV's does not. A pixel whose weight is zero is left out, so that 1080p
// to 640 wide reads only every third row.
__device__ inline Taps taps_for(const Axis& axis, int index, int filter) {
  float centre = axis.origin + (index + 0.5f) * axis.scale;
  float widening = filter == LINEAR ? 1.0f : fmaxf(axis.scale, 1.0f);
  float reach = filter == PILLOW_BICUBIC ? 2 * widening : widening;
  int first = min(max((int)(centre - reach + 0.5f), 0), axis.region_count - 1);
  int end = min(max((int)ceilf(centre + reach - 0.5f), first + 1), axis.region_count);
  return {first, end, centre, 1 / widening};
}

__device__ inline float weight_of(const Taps& taps, int tap, int filter) {
  float d = fabsf((tap + 0.5f - taps.centre) * taps.squeeze);
  if (filter != PILLOW_BICUBIC) return fmaxf(1 - d, 1e-9f);  // never all zero
  return d < 1 ? (1.5f * d - 2.5f) * d * d + 1 : d < 2 ? ((2.5f - 0.5f * d) * d - 4) * d + 2 : 0;
}

struct Mean {
  Color sum = {0, 0, 0};
  float weights = 0;

  __device__ void add(Color color, float weight) {
    sum = {sum.red + color.red * weight, sum.green + color.green * weight, sum.blue + color.blue * weight};
    weights += weight;
  }

  __device__ Color value() const {
    float share = 1 / weights;
    return {sum.red * share, sum.green * share, sum.blue * share};
  }
};

// Across first, then down. Pillow rounds to bytes in between, and OpenCV does not.
__device__ inline Color resample(const Frame& frame, int x, int y, int filter) {
  Taps columns = taps_for(frame.across, x, filter), rows = taps_for(frame.down, y, filter);
  Mean pixel;
  for (int row = rows.first; row < rows.end; row++) {
    Mean line;
#pragma unroll 2
    for (int column = columns.first; column < columns.end; column++) {
      Color color = color_at(frame, frame.across.region_first + column, frame.down.region_first + row);
      line.add(color, weight_of(columns, column, filter));
    }
    pixel.add(filter == LINEAR ? line.value() : to_bytes(line.value()), weight_of(rows, row, filter));
  }
  return to_bytes(pixel.value());
}

__device__ inline void write(const Target& target, long long at, float value) {
  unsigned short half;
  unsigned bits = __float_as_uint(value);
  switch (target.type) {
    case FLOAT32:
      ((float*)target.data)[at] = value;
      break;
    case FLOAT16:
      asm("cvt.rn.f16.f32 %0, %1;" : "=h"(half) : "f"(value));
      ((unsigned short*)target.data)[at] = half;
      break;
    case BFLOAT16:  // to the nearest, and ties to even
      ((unsigned short*)target.data)[at] = (bits + 0x7FFF + (bits >> 16 & 1)) >> 16;
      break;
    case UINT8:
      ((unsigned char*)target.data)[at] = (unsigned char)rintf(fminf(fmaxf(value, 0.0f), 255.0f));
      break;
    case INT8:
      ((signed char*)target.data)[at] = (signed char)rintf(fminf(fmaxf(value, -128.0f), 127.0f));
      break;
  }
}

extern "C" __global__ void prepare(const Frame* frames, Target target) {
  __shared__ Frame frame;
  for (int word = threadIdx.y * blockDim.x + threadIdx.x; word < sizeof(Frame) / 4; word += blockDim.x * blockDim.y) {
    ((int*)&frame)[word] = ((const int*)&frames[blockIdx.z])[word];
  }
  __syncthreads();

  int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y;
  if (x >= target.width || y >= target.height) return;
  int inner_x = x - frame.across.first, inner_y = y - frame.down.first;
  Color color = {(float)target.grey, (float)target.grey, (float)target.grey};
  if (inner_x >= 0 && inner_x < frame.across.count && inner_y >= 0 && inner_y < frame.down.count) {
    color = resample(frame, inner_x, inner_y, target.filter);
  }

  float values[3] = {target.is_bgr ? color.blue : color.red, color.green, target.is_bgr ? color.red : color.blue};
  if (target.channels == 1) values[0] = to_byte(0.299f * color.red + 0.587f * color.green + 0.114f * color.blue);
  long long at = blockIdx.z * target.frame_step + y * target.row_step + x * target.pixel_step;
  int pixel = target.offsets_per_channel > 1 ? y * target.width + x : 0;
#pragma unroll
  for (int channel = 0; channel < 3; channel++) {
    if (channel < target.channels) {
      float offset = target.offsets[channel * target.offsets_per_channel + pixel];
      write(target, at + target.channel_starts[channel], values[channel] * target.gains[channel] + offset);
    }
  }
}

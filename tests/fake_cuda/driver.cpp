// A libcuda that runs our kernels on the host, so that the whole GPU path is tested on machines without a GPU.
//
// "Device" memory starts as garbage, and ends at a page that faults. A graph capture records nothing, but is ended by
// the calls that would end a real one. Two variables control the driver, and are read at each call:
//
//   FAKE_CUDA_FAULT    no-device, old-driver, old-gpu, exclusive, no-memory, module or launch: what goes wrong
//   FAKE_CUDA_DEVICES  how many devices there are
#include <atomic>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <dlfcn.h>
#include <map>
#include <mutex>
#include <set>
#include <string>
#include <sys/mman.h>
#include <unistd.h>
#include <utility>

#include "launch.h"

// Returns the status of a call that has failed.
#define TRY(call)                                                                                                      \
  if (const int status = (call)) return status

namespace {
enum Status {
  SUCCESS,
  INVALID_VALUE,
  OUT_OF_MEMORY,
  NOT_INITIALIZED,
  NO_DEVICE = 100,
  INVALID_CONTEXT = 201,
  INVALID_PTX = 218,
  NOT_FOUND = 500,
  NOT_READY = 600,
  CONTEXT_IS_DESTROYED = 709,
  LAUNCH_FAILED = 719,
  CAPTURE_UNSUPPORTED = 900,
  CAPTURE_INVALIDATED,
  CAPTURE_IMPLICIT = 906
};
enum Attribute { COMPUTE_MODE = 20, CAPABILITY_MAJOR = 75 };
enum PointerAttribute { MEMORY_TYPE = 2, IS_MANAGED = 8 };
enum CaptureMode { GLOBAL, THREAD_LOCAL, RELAXED };

constexpr size_t PAGE = 4096;
constexpr size_t MEMORY = size_t(1) << 36;
constexpr int MOST_DEVICES = 16;
constexpr int EXCLUSIVE_PROCESS = 3;
constexpr int DEVICE_MEMORY = 2;
constexpr intptr_t LEGACY_STREAM = 1;
constexpr intptr_t PRIVATE_CONTEXT = 1000;
// A stream's handle is a serial number from here on, and is odd if the stream does not block the legacy one.
constexpr intptr_t FIRST_STREAM = intptr_t(1) << 40;

struct Allocation {
  size_t bytes;
  int device;
};
using Allocations = std::map<char *, Allocation>;

// These are never destroyed, since threads may outlive `main`.
std::mutex &mutex = *new std::mutex;
Allocations &on_device = *new Allocations;
Allocations &pinned = *new Allocations;
std::set<intptr_t> &busy_streams = *new std::set<intptr_t>;

pid_t started_by;
// A primary context's handle is its device plus 1. Its id is 0 while it is not active.
std::atomic<uint64_t> context_ids[MOST_DEVICES];
std::atomic<uint64_t> last_context_id;
std::atomic<intptr_t> next_stream = FIRST_STREAM;
// Streams below this one were destroyed by a reset.
std::atomic<intptr_t> oldest_stream = FIRST_STREAM;

thread_local intptr_t context_stack[8];
thread_local int context_depth;
thread_local int capture_mode = GLOBAL;

struct {
  std::atomic<intptr_t> stream;
  std::atomic<int> mode;
  std::atomic<bool> is_broken;
} capture;

bool has_fault(const char *name) { return getenv("FAKE_CUDA_FAULT") && !strcmp(getenv("FAKE_CUDA_FAULT"), name); }

// For what may hang or crash the real driver.
[[noreturn]] void fail_test(const char *cause) {
  fprintf(stderr, "fake CUDA: %s\n", cause);
  abort();
}

int check_context() {
  if (started_by != getpid()) fail_test("called before cuInit, or in a forked child");
  return context_depth ? SUCCESS : INVALID_CONTEXT;
}

int check_stream(intptr_t stream) {
  if (stream >= FIRST_STREAM && stream < oldest_stream) fail_test("a stream was used after a reset");
  return check_context();
}

int break_capture() {
  capture.is_broken = true;
  return CAPTURE_UNSUPPORTED;
}

// For calls that a capture on another thread forbids, unless this thread has said that they are no part of it.
int check_beside_capture() {
  if (capture.stream && capture.mode == GLOBAL && capture_mode == GLOBAL) return break_capture();
  return check_context();
}

bool waits_for_capture(intptr_t stream) { return stream <= LEGACY_STREAM && capture.stream && capture.stream % 2 == 0; }

int current_device() { return int(context_stack[context_depth - 1] - 1); }

size_t mapped(size_t bytes) { return (bytes + PAGE - 1) / PAGE * PAGE; }

char *allocate(size_t bytes) {
  bytes = (bytes + 15) / 16 * 16;
  char *const start = (char *)mmap(nullptr, mapped(bytes) + PAGE, PROT_READ | PROT_WRITE,
                                   MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (start == MAP_FAILED) return nullptr;
  mprotect(start + mapped(bytes), PAGE, PROT_NONE);
  if (bytes < 1 << 28) memset(start, 0xcd, mapped(bytes));
  return start + mapped(bytes) - bytes;
}

void release(char *address, size_t bytes) { munmap(address - uintptr_t(address) % PAGE, mapped(bytes) + PAGE); }

int allocate_in(Allocations &allocations, char **address, size_t bytes) {
  TRY(check_beside_capture());
  *address = allocate(bytes);
  if (!*address) return OUT_OF_MEMORY;
  const std::lock_guard lock(mutex);
  allocations[*address] = {bytes, current_device()};
  return SUCCESS;
}

int free_in(Allocations &allocations, char *address) {
  TRY(check_beside_capture());
  const std::lock_guard lock(mutex);
  if (!allocations.count(address)) fail_test("memory was freed twice, or after a reset");
  release(address, allocations[address].bytes);
  allocations.erase(address);
  return SUCCESS;
}

const Allocation *find(char *address, size_t bytes) {
  const std::lock_guard lock(mutex);
  auto found = on_device.upper_bound(address);
  if (found == on_device.begin()) return nullptr;
  --found;
  return address + bytes <= found->first + found->second.bytes ? &found->second : nullptr;
}

int check_range(char *address, size_t bytes, intptr_t stream) {
  TRY(check_stream(stream));
  return !bytes || find(address, bytes) ? SUCCESS : INVALID_VALUE;
}

template <class Value> int answer(Value *place, Value value) {
  *place = value;
  return SUCCESS;
}
} // namespace

extern "C" {
// For tests: of the streams that this driver did not create, the latest that the host has waited for, that another
// stream has, and that has itself waited for another; and the launches so far.
intptr_t fake_cuda_awaited_stream, fake_cuda_followed_stream, fake_cuda_following_stream;
size_t fake_cuda_launches;

// ---- Devices ----

int cuInit(unsigned) {
  if (!started_by) started_by = getpid();
  if (started_by != getpid()) return NOT_INITIALIZED;
  return has_fault("no-device") ? NO_DEVICE : SUCCESS;
}
int cuDriverGetVersion(int *version) { return answer(version, has_fault("old-driver") ? 11040 : 13000); }
int cuGetErrorString(int error, const char **text) {
  return answer<const char *>(text, error == OUT_OF_MEMORY ? "out of memory" : "simulated failure");
}
int cuDeviceGetCount(int *count) {
  return started_by == getpid() ? answer(count, atoi(getenv("FAKE_CUDA_DEVICES") ?: "1")) : NOT_INITIALIZED;
}
int cuDeviceGet(int *device, int ordinal) { return answer(device, ordinal); }
int cuDeviceGetName(char *name, int room, int) {
  snprintf(name, room, "simulated GPU");
  return SUCCESS;
}
int cuDeviceGetAttribute(int *value, int attribute, int) {
  if (attribute == COMPUTE_MODE) return answer(value, has_fault("exclusive") ? EXCLUSIVE_PROCESS : 0);
  if (attribute == CAPABILITY_MAJOR) return answer(value, has_fault("old-gpu") ? 6 : 9);
  return answer(value, 1);
}

// ---- Contexts ----

int cuDevicePrimaryCtxRetain(intptr_t *context, int device) {
  const std::lock_guard lock(mutex);
  if (!context_ids[device]) context_ids[device] = ++last_context_id;
  return answer<intptr_t>(context, device + 1);
}
int cuDevicePrimaryCtxGetState(int device, unsigned *, int *is_active) {
  return answer<int>(is_active, context_ids[device] != 0);
}
// What `cudaDeviceReset` does. It takes the streams and the memory of every device, since tests reset with one.
int cuDevicePrimaryCtxReset_v2(int device) {
  const std::lock_guard lock(mutex);
  for (Allocations *allocations : {&on_device, &pinned}) {
    for (const auto &[address, allocation] : *allocations) release(address, allocation.bytes);
    allocations->clear();
  }
  oldest_stream = next_stream.load();
  context_ids[device] = 0;
  return SUCCESS;
}
int cuCtxGetId(intptr_t context, uint64_t *id) {
  *id = context_ids[context - 1];
  return *id ? SUCCESS : CONTEXT_IS_DESTROYED;
}
int cuCtxPushCurrent_v2(intptr_t context) {
  context_stack[context_depth++] = context;
  return check_context();
}
int cuCtxCreate_v2(intptr_t *context, unsigned, int) {
  *context = PRIVATE_CONTEXT;
  return cuCtxPushCurrent_v2(*context);
}
int cuCtxPopCurrent_v2(intptr_t *context) {
  TRY(check_context());
  return answer(context, context_stack[--context_depth]);
}
int cuCtxGetCurrent(intptr_t *context) { return answer(context, context_depth ? context_stack[context_depth - 1] : 0); }
int cuCtxSynchronize() { return capture.stream ? break_capture() : check_context(); }

// ---- Streams and captures ----

int cuStreamCreate(intptr_t *stream, unsigned is_non_blocking) {
  *stream = next_stream.fetch_add(2) + is_non_blocking;
  return check_context();
}
int cuStreamSynchronize(intptr_t stream) {
  if (stream < FIRST_STREAM) fake_cuda_awaited_stream = stream;
  if (waits_for_capture(stream) || (stream && stream == capture.stream)) return break_capture();
  TRY(check_stream(stream));
  const std::lock_guard lock(mutex);
  busy_streams.erase(stream);
  return check_beside_capture();
}
int cuStreamDestroy_v2(intptr_t stream) { return check_stream(stream); }

// Work runs as it is queued, but a stream that has waited for an event stays busy until it is waited for.
int cuStreamQuery(intptr_t stream) {
  const std::lock_guard lock(mutex);
  return busy_streams.count(stream) ? NOT_READY : check_stream(stream);
}
int cuStreamWaitEvent(intptr_t stream, intptr_t *event, unsigned) {
  const std::lock_guard lock(mutex);
  busy_streams.insert(stream);
  if (*event < FIRST_STREAM) fake_cuda_followed_stream = *event;
  if (stream < FIRST_STREAM) fake_cuda_following_stream = stream;
  return check_stream(stream);
}
// An event holds the stream that it was last recorded on.
int cuEventCreate(intptr_t **event, unsigned) { return answer(event, new intptr_t()); }
int cuEventRecord(intptr_t *event, intptr_t stream) {
  *event = stream;
  return check_stream(stream);
}
int cuEventDestroy_v2(intptr_t *event) {
  delete event;
  return check_context();
}

int cuThreadExchangeStreamCaptureMode(int *mode) {
  std::swap(*mode, capture_mode);
  return SUCCESS;
}
int cuStreamBeginCapture_v2(intptr_t stream, int mode) {
  capture.mode = mode;
  capture.is_broken = false;
  capture.stream = stream;
  return check_stream(stream);
}
int cuStreamIsCapturing(intptr_t stream, int *is_capturing) {
  if (waits_for_capture(stream)) return CAPTURE_IMPLICIT;
  return answer<int>(is_capturing, stream && stream == capture.stream);
}
int cuStreamEndCapture(intptr_t stream, void **) {
  capture.stream = 0;
  return capture.is_broken ? CAPTURE_INVALIDATED : check_stream(stream);
}

// ---- Memory ----

int cuMemAlloc_v2(char **address, size_t bytes) {
  if (!bytes) return INVALID_VALUE;
  if (has_fault("no-memory") || bytes > MEMORY) return OUT_OF_MEMORY;
  return allocate_in(on_device, address, bytes);
}
int cuMemFree_v2(char *address) { return free_in(on_device, address); }
int cuMemHostAlloc(char **address, size_t bytes, unsigned) { return allocate_in(pinned, address, mapped(bytes)); }
int cuMemFreeHost(char *address) { return free_in(pinned, address); }

int cuMemGetInfo_v2(size_t *free, size_t *total) {
  const std::lock_guard lock(mutex);
  *total = MEMORY;
  *free = MEMORY;
  for (const auto &[address, allocation] : on_device) *free -= allocation.bytes;
  return check_context();
}
int cuPointerGetAttribute(int *value, int attribute, char *address) {
  if (started_by != getpid()) return NOT_INITIALIZED;
  const Allocation *const found = find(address, 1);
  if (!found) return INVALID_VALUE;
  return answer(value, attribute == MEMORY_TYPE ? DEVICE_MEMORY : attribute == IS_MANAGED ? 0 : found->device);
}

int cuMemcpyHtoDAsync_v2(char *to, const void *from, size_t bytes, intptr_t stream) {
  TRY(check_range(to, bytes, stream));
  memcpy(to, from, bytes);
  return SUCCESS;
}
int cuMemcpyDtoHAsync_v2(void *to, char *from, size_t bytes, intptr_t stream) {
  TRY(check_range(from, bytes, stream));
  memcpy(to, from, bytes);
  return SUCCESS;
}
int cuMemsetD8Async(char *to, unsigned char value, size_t bytes, intptr_t stream) {
  TRY(check_range(to, bytes, stream));
  memset(to, value, bytes);
  return SUCCESS;
}

// ---- Kernels. A module's handle is its PTX, which is looked at only for the kernels' names. ----

int cuModuleLoadData(const char **module, const char *ptx) {
  *module = ptx;
  return has_fault("module") ? INVALID_PTX : check_beside_capture();
}

int cuModuleGetFunction(Kernel *kernel, const char *ptx, const char *name) {
  Dl_info self;
  dladdr((void *)launch, &self);
  *kernel = (Kernel)dlsym(dlopen(self.dli_fname, RTLD_LAZY | RTLD_NOLOAD), ("kernel_" + std::string(name)).c_str());
  return *kernel && strstr(ptx, (".entry " + std::string(name) + "(").c_str()) ? SUCCESS : NOT_FOUND;
}

int cuOccupancyMaxActiveBlocksPerMultiprocessor(int *blocks, Kernel, int, size_t) {
  *blocks = 2;
  return SUCCESS;
}

int cuLaunchKernel(Kernel kernel, unsigned blocks, unsigned, unsigned, unsigned threads, unsigned, unsigned,
                   unsigned shared_bytes, intptr_t stream, void **arguments, void **) {
  TRY(check_stream(stream));
  if (has_fault("launch")) return LAUNCH_FAILED;
  if (!blocks || threads != 64 || shared_bytes > 45 << 10) return INVALID_VALUE;
  const std::lock_guard lock(mutex);
  char *const shared = allocate(shared_bytes);
  launch(kernel, arguments[0], blocks, (unsigned *)shared, shared_bytes);
  release(shared, shared_bytes);
  fake_cuda_launches++;
  return SUCCESS;
}
}

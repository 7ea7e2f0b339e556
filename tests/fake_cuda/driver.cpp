// A libcuda that runs our kernels on the host, so that the whole GPU path is tested on machines without a GPU.
//
// "Device" memory starts as garbage, and ends at a page that faults. Two variables control it:
//
//   FAKE_CUDA_FAULT    no-device, old-driver, no-memory, module or launch: what goes wrong
//   FAKE_CUDA_DEVICES  how many devices there are
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <dlfcn.h>
#include <map>
#include <mutex>
#include <string>
#include <sys/mman.h>
#include <unistd.h>

#include "launch.h"

namespace {
enum {
  SUCCESS,
  INVALID_VALUE,
  OUT_OF_MEMORY,
  NOT_INITIALIZED,
  NO_DEVICE = 100,
  INVALID_CONTEXT = 201,
  INVALID_PTX = 218,
  NOT_FOUND = 500,
  LAUNCH_FAILED = 719
};
constexpr size_t PAGE = 4096, MEMORY = size_t(1) << 36;
constexpr intptr_t OWN_STREAM = 16;

struct Allocation {
  size_t bytes;
  int device;
};

std::mutex &mutex = *new std::mutex;
std::map<char *, Allocation> &allocations = *new std::map<char *, Allocation>;
thread_local struct {
  intptr_t stack[8];
  int depth;
} contexts;
pid_t started_by;

bool has_fault(const char *name) { return getenv("FAKE_CUDA_FAULT") && !strcmp(getenv("FAKE_CUDA_FAULT"), name); }

// The real driver may hang or crash in a forked child, so any call there fails the test.
int check_context() {
  if (started_by != getpid()) fputs("fake CUDA: called before cuInit, or in a forked child\n", stderr), abort();
  return contexts.depth ? SUCCESS : INVALID_CONTEXT;
}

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

const Allocation *find(char *address, size_t bytes) {
  const std::lock_guard lock(mutex);
  auto found = allocations.upper_bound(address);
  if (found == allocations.begin()) return nullptr;
  --found;
  return address + bytes <= found->first + found->second.bytes ? &found->second : nullptr;
}

int check_range(char *address, size_t bytes) {
  return check_context() ?: !bytes || find(address, bytes) ? SUCCESS : INVALID_VALUE;
}
} // namespace

extern "C" {
// For tests: the latest stream that was waited for, of those that this driver did not create.
intptr_t fake_cuda_awaited_stream;

int cuInit(unsigned) {
  started_by = started_by ?: getpid();
  return started_by != getpid() ? NOT_INITIALIZED : has_fault("no-device") ? NO_DEVICE : SUCCESS;
}
int cuDriverGetVersion(int *version) { return *version = has_fault("old-driver") ? 11040 : 12000, SUCCESS; }
int cuGetErrorString(int error, const char **text) {
  return *text = error == OUT_OF_MEMORY ? "out of memory" : "simulated failure", SUCCESS;
}
int cuDeviceGetCount(int *count) { return *count = atoi(getenv("FAKE_CUDA_DEVICES") ?: "1"), SUCCESS; }
int cuDeviceGet(int *device, int ordinal) { return *device = ordinal, SUCCESS; }
int cuDeviceGetName(char *name, int room, int) { return snprintf(name, room, "simulated GPU"), SUCCESS; }
int cuDeviceGetAttribute(int *value, int, int) { return *value = 1, SUCCESS; }

int cuDevicePrimaryCtxRetain(intptr_t *context, int device) { return *context = device + 1, SUCCESS; }
int cuCtxCreate_v2(intptr_t *context, unsigned, int) {
  return *context = contexts.stack[contexts.depth++] = 1000, SUCCESS;
}
int cuCtxPushCurrent_v2(intptr_t context) { return contexts.stack[contexts.depth++] = context, check_context(); }
int cuCtxPopCurrent_v2(intptr_t *context) {
  return check_context() ?: (*context = contexts.stack[--contexts.depth], SUCCESS);
}
int cuCtxGetCurrent(intptr_t *context) {
  return *context = contexts.depth ? contexts.stack[contexts.depth - 1] : 0, SUCCESS;
}
int cuCtxSynchronize() { return check_context(); }

int cuStreamCreate(intptr_t *stream, unsigned) { return *stream = OWN_STREAM, check_context(); }
int cuStreamSynchronize(intptr_t stream) {
  if (stream != OWN_STREAM) fake_cuda_awaited_stream = stream;
  return check_context();
}
int cuStreamDestroy_v2(intptr_t) { return check_context(); }

int cuMemAlloc_v2(char **address, size_t bytes) {
  if (check_context() || !bytes) return check_context() ?: INVALID_VALUE;
  if (has_fault("no-memory") || bytes > MEMORY || !(*address = allocate(bytes))) return OUT_OF_MEMORY;
  const std::lock_guard lock(mutex);
  return allocations[*address] = {bytes, int(contexts.stack[contexts.depth - 1] - 1)}, SUCCESS;
}

int cuMemFree_v2(char *address) {
  const std::lock_guard lock(mutex);
  return release(address, allocations.at(address).bytes), allocations.erase(address), check_context();
}

int cuMemGetInfo_v2(size_t *free, size_t *total) {
  const std::lock_guard lock(mutex);
  *free = *total = MEMORY;
  for (const auto &[address, allocation] : allocations) *free -= allocation.bytes;
  return check_context();
}

int cuPointerGetAttribute(int *device, int, char *address) {
  const Allocation *const found = find(address, 1);
  return found ? *device = found->device, SUCCESS : INVALID_VALUE;
}

int cuMemHostAlloc(void **address, size_t bytes, unsigned) {
  return *address = aligned_alloc(PAGE, mapped(bytes)), check_context();
}
int cuMemFreeHost(void *address) { return free(address), check_context(); }
int cuMemcpyHtoDAsync_v2(char *to, const void *from, size_t bytes, intptr_t) {
  return check_range(to, bytes) ?: (memcpy(to, from, bytes), SUCCESS);
}
int cuMemcpyDtoHAsync_v2(void *to, char *from, size_t bytes, intptr_t) {
  return check_range(from, bytes) ?: (memcpy(to, from, bytes), SUCCESS);
}
int cuMemsetD8Async(char *to, unsigned char value, size_t bytes, intptr_t) {
  return check_range(to, bytes) ?: (memset(to, value, bytes), SUCCESS);
}

int cuModuleLoadData(const char **module, const char *ptx) {
  return *module = ptx, has_fault("module") ? INVALID_PTX : check_context();
}

int cuModuleGetFunction(Kernel *kernel, const char *ptx, const char *name) {
  Dl_info self;
  dladdr((void *)launch, &self);
  *kernel = (Kernel)dlsym(dlopen(self.dli_fname, RTLD_LAZY | RTLD_NOLOAD), ("kernel_" + std::string(name)).c_str());
  return *kernel && strstr(ptx, (".entry " + std::string(name) + "(").c_str()) ? SUCCESS : NOT_FOUND;
}

int cuLaunchKernel(Kernel kernel, unsigned blocks, unsigned, unsigned, unsigned threads, unsigned, unsigned,
                   unsigned shared_bytes, intptr_t, void **arguments, void **) {
  if (has_fault("launch")) return LAUNCH_FAILED;
  if (!blocks || threads != 64 || shared_bytes > 46 << 10) return INVALID_VALUE;
  const std::lock_guard lock(mutex);
  char *const shared = allocate(shared_bytes);
  launch(kernel, arguments[0], blocks, (unsigned *)shared, shared_bytes);
  return release(shared, shared_bytes), check_context();
}
}

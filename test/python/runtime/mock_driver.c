// Stands in for libcuda.so.1: two GPUs that run nothing, and a record of what they were asked.
// Memory is "on GPU n" from (n + 1) << 44, pinned from 3 << 44, and pageable elsewhere.
// Contexts 100 and 101 are the primary ones. Those after them are on GPU 0, and 103 is green.
// Stream 1000 * c + n belongs to context c, and those below 1000 to context 100.
#include <cuda.h>
#include <stdlib.h>
#include <string.h>

// Must match `Mock` in mock_cuda.py.
struct {
  int64_t capturingStream, busyStream, failLaunch, driverVersion, parameterBytes[16];
  int64_t generation, greenProcessors, clusterLimit; // A new generation has new context ids.
  int64_t unloads, liveEvents, captureViolations;
  int64_t waitCount, waits[8][3]; // The waiting stream, the awaited stream, and `launches`.
  int64_t launches, loads, encodes, sharedLimit, context, stream;
  int64_t blocks[3], threads, shared, cluster, cooperative, dependent;
  int64_t parameters[16][16];
} mock;

static _Thread_local CUcontext contexts[8];
static _Thread_local int depth;

static CUcontext getContext(CUstream stream) {
  long handle = (long)stream;
  return handle <= 2 ? contexts[depth] : (CUcontext)(handle < 1000 ? 100 : handle / 1000);
}

// clang-format off
#define SUCCEED(...) { __VA_ARGS__; return CUDA_SUCCESS; }
#define NEED_CONTEXT if (!depth) return CUDA_ERROR_INVALID_CONTEXT

CUresult cuInit(unsigned flags) SUCCEED()
CUresult cuGetErrorName(CUresult e, const char **text) SUCCEED(*text = "MOCK_ERROR")
CUresult cuGetErrorString(CUresult e, const char **text) SUCCEED(*text = "the mock says no")
CUresult cuDriverGetVersion(int *version) SUCCEED(*version = mock.driverVersion)
CUresult cuDeviceGetCount(int *count) SUCCEED(*count = 2)
CUresult cuDeviceGet(CUdevice *device, int ordinal) SUCCEED(*device = ordinal)
CUresult cuDeviceGetName(char *name, int size, CUdevice d) SUCCEED(strcpy(name, "Mock"))
CUresult cuDevicePrimaryCtxRetain(CUcontext *c, CUdevice d) SUCCEED(*c = (CUcontext)(100L + d))
CUresult cuCtxGetId(CUcontext c, unsigned long long *id) SUCCEED(*id = (long)c + (mock.generation << 8))
CUresult cuCtxGetDevice(CUdevice *device) SUCCEED(NEED_CONTEXT; *device = (long)contexts[depth] == 101)
CUresult cuCtxGetDevResource(CUcontext c, CUdevResource *r, CUdevResourceType t) SUCCEED(r->sm.smCount = (long)c == 103 ? mock.greenProcessors : 70)
CUresult cuOccupancyMaxPotentialClusterSize(int *size, CUfunction f, const CUlaunchConfig *c) SUCCEED(*size = (long)f == 103 ? mock.clusterLimit : 8)
CUresult cuStreamGetCtx(CUstream s, CUcontext *context) SUCCEED(*context = getContext(s))
CUresult cuCtxGetCurrent(CUcontext *context) SUCCEED(*context = contexts[depth])
CUresult cuCtxPushCurrent(CUcontext context) SUCCEED(contexts[++depth] = context)
CUresult cuCtxPopCurrent(CUcontext *context) SUCCEED(*context = contexts[depth--])
CUresult cuThreadExchangeStreamCaptureMode(CUstreamCaptureMode *mode) SUCCEED()
CUresult cuStreamIsCapturing(CUstream s, CUstreamCaptureStatus *is) SUCCEED(*is = s && (int64_t)s == mock.capturingStream)
CUresult cuModuleGetFunction(CUfunction *f, CUmodule m, const char *n) SUCCEED(*f = (CUfunction)m)
CUresult cuModuleUnload(CUmodule module) SUCCEED(NEED_CONTEXT; ++mock.unloads)
CUresult cuMemAlloc(CUdeviceptr *address, size_t bytes) SUCCEED(NEED_CONTEXT; *address = 1L << 44)
CUresult cuMemFree(CUdeviceptr address) SUCCEED()
CUresult cuMemsetD8Async(CUdeviceptr a, unsigned char v, size_t n, CUstream s) SUCCEED(NEED_CONTEXT)
CUresult cuEventCreate(CUevent *event, unsigned flags) SUCCEED(NEED_CONTEXT; ++mock.liveEvents; *event = malloc(8))
CUresult cuEventDestroy(CUevent event) SUCCEED(--mock.liveEvents; free(event))
CUresult cuEventSynchronize(CUevent event) SUCCEED()
CUresult cuEventElapsedTime(float *milliseconds, CUevent a, CUevent b) SUCCEED(*milliseconds = 1)

// GPU 0 is an sm_90, and GPU 1 an sm_86.
CUresult cuDeviceGetAttribute(int *value, CUdevice_attribute which, CUdevice device) {
  *value = which == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR   ? 9 - device
           : which == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR ? 6 * device
           : which == CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT     ? 70
                                                                   : 1024;
  return CUDA_SUCCESS;
}
// clang-format on

// An event holds the stream that it was recorded on.
CUresult cuEventRecord(CUevent event, CUstream stream) {
  NEED_CONTEXT;
  *(CUstream *)event = stream;
  return getContext(stream) == contexts[depth] ? CUDA_SUCCESS : CUDA_ERROR_INVALID_HANDLE;
}

CUresult cuStreamQuery(CUstream stream) {
  mock.captureViolations += stream && (int64_t)stream == mock.capturingStream;
  return stream && (int64_t)stream == mock.busyStream ? CUDA_ERROR_NOT_READY : CUDA_SUCCESS;
}

CUresult cuEventQuery(CUevent event) { return cuStreamQuery(*(CUstream *)event); }

CUresult cuStreamWaitEvent(CUstream stream, CUevent event, unsigned flags) {
  NEED_CONTEXT;
  int64_t wait[] = {(int64_t)stream, *(int64_t *)event, mock.launches};
  memcpy(mock.waits[mock.waitCount++ % 8], wait, sizeof wait);
  return CUDA_SUCCESS;
}

CUresult cuPointerGetAttributes(unsigned count, CUpointer_attribute *which, void **data,
                                CUdeviceptr address) {
  int region = address >> 44;
  for (unsigned i = 0; i < count && region >= 1 && region <= 3; ++i) {
    if (which[i] == CU_POINTER_ATTRIBUTE_MEMORY_TYPE)
      *(unsigned *)data[i] = region == 3 ? CU_MEMORYTYPE_HOST : CU_MEMORYTYPE_DEVICE;
    else if (which[i] == CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL)
      *(int *)data[i] = region == 2;
    else if (which[i] == CU_POINTER_ATTRIBUTE_RANGE_SIZE)
      *(size_t *)data[i] = 1 << 20;
    else
      *(CUdeviceptr *)data[i] =
          which[i] == CU_POINTER_ATTRIBUTE_DEVICE_POINTER ? address : address >> 20 << 20;
  }
  return CUDA_SUCCESS;
}

// A module and its function are both the context that they were loaded in.
CUresult cuModuleLoadData(CUmodule *module, const void *image) {
  NEED_CONTEXT;
  ++mock.loads;
  *module = (CUmodule)contexts[depth];
  int isValid = !memcmp(image, "\177ELF", 4) || !memcmp(image, ".version", 8);
  return isValid ? CUDA_SUCCESS : CUDA_ERROR_INVALID_IMAGE;
}

CUresult cuFuncSetAttribute(CUfunction function, CUfunction_attribute which, int value) {
  if (which == CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES)
    mock.sharedLimit = value;
  return CUDA_SUCCESS;
}

// The map's words are its inputs: type, swizzle and address, then extent, stride and box by axis.
CUresult cuTensorMapEncodeTiled(CUtensorMap *map, CUtensorMapDataType type, cuuint32_t rank,
                                void *address, const cuuint64_t *extents, const cuuint64_t *strides,
                                const cuuint32_t *box, const cuuint32_t *steps,
                                CUtensorMapInterleave interleave, CUtensorMapSwizzle swizzle,
                                CUtensorMapL2promotion promotion, CUtensorMapFloatOOBfill fill) {
  if ((uintptr_t)map % 64 || (uintptr_t)address % 16 || rank > 4 || !extents[0] || interleave ||
      fill)
    return CUDA_ERROR_INVALID_VALUE;
  ++mock.encodes;
  *map = (CUtensorMap){{type, swizzle, (uintptr_t)address}};
  for (unsigned axis = 0; axis < rank; ++axis) {
    map->opaque[3 + 3 * axis] = extents[axis];
    map->opaque[4 + 3 * axis] = axis ? strides[axis - 1] : 0;
    map->opaque[5 + 3 * axis] = box[axis] * steps[axis];
  }
  return CUDA_SUCCESS;
}

CUresult cuLaunchKernelEx(const CUlaunchConfig *config, CUfunction function, void **parameters,
                          void **extra) {
  if (mock.failLaunch || (CUcontext)function != contexts[depth] || !config->gridDimX ||
      getContext(config->hStream) != contexts[depth])
    return CUDA_ERROR_INVALID_VALUE;
  __atomic_fetch_add(&mock.launches, 1, __ATOMIC_RELAXED);
  mock.context = (int64_t)contexts[depth], mock.stream = (int64_t)config->hStream;
  mock.blocks[0] = config->gridDimX, mock.blocks[1] = config->gridDimY,
  mock.blocks[2] = config->gridDimZ;
  mock.threads = config->blockDimX * config->blockDimY * config->blockDimZ;
  mock.shared = config->sharedMemBytes;
  mock.cluster = mock.cooperative = mock.dependent = 0;
  for (const CUlaunchAttribute *a = config->attrs; a != config->attrs + config->numAttrs; ++a) {
    if (a->id == CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION)
      mock.cluster = a->value.clusterDim.x * a->value.clusterDim.y * a->value.clusterDim.z;
    if (a->id == CU_LAUNCH_ATTRIBUTE_COOPERATIVE)
      mock.cooperative = a->value.cooperative;
    if (a->id == CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION)
      mock.dependent = a->value.programmaticStreamSerializationAllowed;
  }
  for (int i = 0; mock.parameterBytes[i]; ++i) {
    mock.parameters[i][0] = 0;
    memcpy(mock.parameters[i], parameters[i], mock.parameterBytes[i]);
  }
  return CUDA_SUCCESS;
}

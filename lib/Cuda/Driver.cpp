#include "Cuda/Driver.h"

#include "Support/DynamicLibrary.h"
#include "Support/Errors.h"
#include "Support/Memory.h"

namespace moegen::cuda {
namespace {

constexpr Status kOutOfMemory = 2;

std::string describe(const Driver &api, Status status) {
  const char *name = nullptr;
  const char *text = nullptr;
  if (api.error_name(status, &name) != 0 || api.error_text(status, &text) != 0)
    return cat("CUDA error ", status);
  return cat(text, " (", name, ')');
}

Driver bind(const DynamicLibrary &library) {
  Driver api = {};
  library.bind(api.error_name, "cuGetErrorName");
  library.bind(api.error_text, "cuGetErrorString");
  library.bind(api.init, "cuInit");
  library.bind(api.version, "cuDriverGetVersion");
  library.bind(api.device_count, "cuDeviceGetCount");
  library.bind(api.device_get, "cuDeviceGet");
  library.bind(api.device_name, "cuDeviceGetName");
  library.bind(api.device_attribute, "cuDeviceGetAttribute");
  library.bind(api.retain_primary_context, "cuDevicePrimaryCtxRetain");
  library.bind(api.current_context, "cuCtxGetCurrent");
  library.bind(api.push_context, "cuCtxPushCurrent_v2");
  library.bind(api.pop_context, "cuCtxPopCurrent_v2");
  library.bind(api.synchronize_context, "cuCtxSynchronize");
  library.bind(api.load_module, "cuModuleLoadData");
  library.bind(api.unload_module, "cuModuleUnload");
  library.bind(api.module_function, "cuModuleGetFunction");
  library.bind(api.function_attribute, "cuFuncGetAttribute");
  library.bind(api.set_function_attribute, "cuFuncSetAttribute");
  library.bind(api.launch, "cuLaunchKernelEx");
  library.bind(api.allocate, "cuMemAlloc_v2");
  library.bind(api.free, "cuMemFree_v2");
  library.bind(api.copy, "cuMemcpy");
  library.bind(api.create_stream, "cuStreamCreate");
  library.bind(api.destroy_stream, "cuStreamDestroy_v2");
  library.bind(api.synchronize_stream, "cuStreamSynchronize");
  library.bind(api.stream_context, "cuStreamGetCtx");
  library.bind(api.begin_capture, "cuStreamBeginCapture_v2");
  library.bind(api.end_capture, "cuStreamEndCapture");
  library.bind(api.capture_info, "cuStreamGetCaptureInfo_v2");
  library.bind(api.exchange_capture_mode, "cuThreadExchangeStreamCaptureMode");
  library.bind(api.create_user_object, "cuUserObjectCreate");
  library.bind(api.retain_user_object, "cuGraphRetainUserObject");
  library.bind(api.destroy_graph, "cuGraphDestroy");
  library.bind(api.instantiate_graph, "cuGraphInstantiateWithFlags");
  library.bind(api.destroy_graph_instance, "cuGraphExecDestroy");
  library.bind(api.launch_graph, "cuGraphLaunch");
  library.bind(api.create_event, "cuEventCreate");
  library.bind(api.destroy_event, "cuEventDestroy_v2");
  library.bind(api.record_event, "cuEventRecord");
  library.bind(api.elapsed_milliseconds, "cuEventElapsedTime");
  return api;
}

Driver load() {
  std::string why;
  const auto library = DynamicLibrary::open("libcuda.so.1", why);
  if (!library)
    fail(ErrorKind::Unavailable, "no NVIDIA driver was found (", why,
         "). Install the driver; in a container, start it with --gpus all");
  const Driver api = bind(*library);
  const Status status = api.init(0);
  if (status == kOutOfMemory)
    throw OutOfMemory(ErrorKind::Unavailable, cat("CUDA cannot start: ", kOutOfHostMemory));
  if (status != 0)
    fail(ErrorKind::Unavailable, "no GPU can be used: ", describe(api, status),
         ". Check that nvidia-smi lists one, and that CUDA_VISIBLE_DEVICES does not hide it");
  return api;
}

} // namespace

const Driver &driver() {
  static const Driver api = load();
  return api;
}

int driver_version() {
  int version = 0;
  check(driver().version(&version), "read the driver's version");
  return version;
}

void check(Status status, const char *doing) {
  if (status == kOutOfMemory)
    throw OutOfMemory(ErrorKind::CudaFailure,
                      cat("cannot ", doing,
                          ": out of GPU memory (CUDA_ERROR_OUT_OF_MEMORY). Free some, or use smaller "
                          "inputs; nvidia-smi shows what holds it"));
  if (status != 0)
    fail(ErrorKind::CudaFailure, "cannot ", doing, ": ", describe(driver(), status));
}

} // namespace moegen::cuda

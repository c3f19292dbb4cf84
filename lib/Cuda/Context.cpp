#include "Cuda/Context.h"

#include <cstdint>
#include <optional>

#include "Support/Errors.h"

namespace moegen::cuda {

namespace {

int device_of(int ordinal) {
  int count = 0;
  check(driver().device_count(&count), "count the GPUs");
  if (ordinal < 0 || ordinal >= count)
    refuse("there is no CUDA device ", ordinal, "; this process sees ", count);
  int device = 0;
  check(driver().device_get(&device, ordinal), "open the GPU");
  return device;
}

int attribute(int device, int which) {
  int value = 0;
  check(driver().device_attribute(&value, which, device), "read a property of the GPU");
  return value;
}

} // namespace

GpuModel model_of(int ordinal) {
  const int device = device_of(ordinal);
  std::array<char, 256> name{};
  check(driver().device_name(name.data(), name.size() - 1, device), "read the GPU's name");
  const Arch arch = {attribute(device, kAttributeMajor), attribute(device, kAttributeMinor)};
  if (!arch.is_supported())
    fail(ErrorKind::Unavailable, name.data(), " is ", arch.name(), ", and moe-gen needs sm_80 or later");
  return {name.data(), arch, attribute(device, kAttributeMultiprocessors)};
}

Context::Context(int ordinal) : ordinal_(ordinal), model_(std::make_shared<GpuModel>(model_of(ordinal))) {
  check(driver().retain_primary_context(&handle_, device_of(ordinal)), "open the GPU's context");
}

int Context::l2_bytes() const { return attribute(device_of(ordinal_), kAttributeL2Bytes); }

Spreading Context::spreading(Handle function) const {
  const int device = device_of(ordinal_);
  int declared = 0;
  check(driver().function_attribute(&declared, kFunctionSharedBytes, function), "read the kernel's shared memory");
  return {model_->multiprocessors, attribute(device, kAttributeMultiprocessorSharedBytes),
          declared + attribute(device, kAttributeReservedSharedBytes)};
}

Owned Context::own(Handle object, Status (*release)(Handle)) const {
  return {object, [context = handle_, release, &api = driver()](Handle owned) {
            Handle popped = nullptr;
            if (api.push_context(context) == 0) {
              release(owned);
              api.pop_context(&popped);
            }
          }};
}

void Context::require_own_stream(Handle stream, Handle current) const {
  // The default streams, handles 0 to 2, belong to whichever context is current.
  Handle owner = current == nullptr ? handle_ : current;
  if (reinterpret_cast<std::uintptr_t>(stream) > 2)
    check(driver().stream_context(stream, &owner), "find the stream's context");
  if (owner != handle_)
    refuse("the stream belongs to another device or context; this was prepared in the primary context of device ",
           ordinal_);
}

void Context::launch(const Launch &launch, void **parameters, Handle stream) const {
  const Driver &api = driver();
  Handle current = nullptr;
  check(api.current_context(&current), "find the current context");
  std::optional<ContextScope> scope;
  if (current != handle_) {
    require_own_stream(stream, current);
    scope.emplace(*this);
  }
  std::array<LaunchAttribute, 2> attributes = {};
  unsigned count = 0;
  if (launch.pdl)
    attributes[count++] = {kLaunchProgrammaticSerialization, {1}};
  if (launch.cluster_blocks > 1)
    attributes[count++] = {kLaunchClusterDimension, {launch.cluster_blocks, 1, 1}};
  const LaunchConfig config = {
      {launch.blocks, 1, 1}, {launch.threads, 1, 1}, launch.shared_bytes, stream, attributes.data(), count};
  if (const Status status = api.launch(&config, launch.function, parameters, nullptr); status != 0) {
    require_own_stream(stream, handle_);
    check(status, "launch the kernel");
  }
}

ContextScope::ContextScope(const Context &context) : driver_(driver()) {
  Handle current = nullptr;
  check(driver_.current_context(&current), "find the current context");
  has_pushed_ = current != context.handle();
  if (has_pushed_)
    check(driver_.push_context(context.handle()), "enter the GPU's context");
}

ContextScope::~ContextScope() {
  Handle popped = nullptr;
  if (has_pushed_)
    driver_.pop_context(&popped);
}

} // namespace moegen::cuda

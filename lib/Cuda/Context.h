#pragma once

#include <memory>
#include <string>

#include "Cuda/Driver.h"
#include "Cuda/GpuModel.h"
#include "Cuda/Spreading.h"

namespace moegen::cuda {

// A driver object that is released with its last owner.
using Owned = std::shared_ptr<void>;

// Creates no context.
GpuModel model_of(int ordinal);

// A GPU's primary context, which the CUDA runtime and frameworks also use. It is never released.
class Context {
public:
  explicit Context(int ordinal);

  [[nodiscard]] Handle handle() const { return handle_; }
  [[nodiscard]] const GpuModel &model() const { return *model_; }
  [[nodiscard]] int l2_bytes() const;
  [[nodiscard]] Spreading spreading(Handle function) const;

  [[nodiscard]] Owned own(Handle object, Status (*release)(Handle)) const;

  struct Launch {
    Handle function = nullptr;
    unsigned blocks = 0;
    unsigned threads = 0;
    unsigned shared_bytes = 0; // dynamic
    int cluster_blocks = 1;
    bool pdl = false;
  };
  // From any thread, whatever context is current there. `stream` must belong to this one.
  void launch(const Launch &launch, void **parameters, Handle stream) const;

private:
  void require_own_stream(Handle stream, Handle current) const;

  int ordinal_;
  std::shared_ptr<const GpuModel> model_;
  Handle handle_ = nullptr;
};

// Makes a context current while it lives.
class ContextScope {
public:
  explicit ContextScope(const Context &context);
  ~ContextScope();
  ContextScope(const ContextScope &) = delete;
  ContextScope &operator=(const ContextScope &) = delete;

private:
  const Driver &driver_;
  bool has_pushed_ = false;
};

} // namespace moegen::cuda

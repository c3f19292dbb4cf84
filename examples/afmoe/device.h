// Owners for CUDA's handles and memory.
#ifndef MOEGEN_EXAMPLES_AFMOE_DEVICE_H
#define MOEGEN_EXAMPLES_AFMOE_DEVICE_H

#include <memory>
#include <stdexcept>
#include <type_traits>
#include <vector>

#include <cuda_runtime_api.h>

namespace afmoe {

inline void check(cudaError_t status) {
  if (status != cudaSuccess)
    throw std::runtime_error(cudaGetErrorString(status));
}

template <class Handle> using Owned = std::shared_ptr<std::remove_pointer_t<Handle>>;

template <class T> class DeviceArray {
public:
  // It starts as all ones, which is NaN, so that using what was never written shows in the result.
  explicit DeviceArray(std::size_t count) : count_(count) {
    if (count == 0)
      return;
    void *memory = nullptr;
    check(cudaMalloc(&memory, count * sizeof(T)));
    memory_.reset(memory, cudaFree);
    fill_bytes(0xff);
  }
  explicit DeviceArray(const std::vector<T> &values) : DeviceArray(values.size()) { write(values); }

  [[nodiscard]] T *get() const { return static_cast<T *>(memory_.get()); }
  [[nodiscard]] std::size_t size() const { return count_; }

  void fill_bytes(int byte) { check(cudaMemset(get(), byte, count_ * sizeof(T))); }
  // Overwrites the first elements.
  void write(const std::vector<T> &values) {
    if (!values.empty())
      check(cudaMemcpy(get(), values.data(), values.size() * sizeof(T), cudaMemcpyHostToDevice));
  }
  [[nodiscard]] std::vector<T> read() const {
    std::vector<T> values(count_);
    check(cudaMemcpy(values.data(), get(), count_ * sizeof(T), cudaMemcpyDeviceToHost));
    return values;
  }

private:
  std::size_t count_;
  Owned<void *> memory_;
};

} // namespace afmoe

#endif

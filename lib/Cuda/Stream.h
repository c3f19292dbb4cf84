#pragma once

#include <functional>

#include "Cuda/Context.h"

namespace moegen::cuda {

// A stream of our own, with the graphs and events that go on it.
class Stream {
public:
  explicit Stream(Context context);

  [[nodiscard]] Handle handle() const { return stream_.get(); }
  void synchronize() const;

  // An executable graph of what `work` launches on this stream.
  [[nodiscard]] Owned capture(const std::function<void()> &work) const;
  void replay(const Owned &graph) const;

  // An event at this point of the stream.
  [[nodiscard]] Owned mark() const;
  // Both must have happened.
  [[nodiscard]] double microseconds_between(const Owned &start, const Owned &end) const;

private:
  Context context_;
  Owned stream_;
};

} // namespace moegen::cuda

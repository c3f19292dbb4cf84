#include "Cuda/Stream.h"

namespace moegen::cuda {

Stream::Stream(Context context) : context_(std::move(context)) {
  const ContextScope scope(context_);
  Handle stream = nullptr;
  check(driver().create_stream(&stream, kStreamNonBlocking), "create a stream");
  stream_ = context_.own(stream, driver().destroy_stream);
}

void Stream::synchronize() const {
  const ContextScope scope(context_);
  check(driver().synchronize_stream(handle()), "finish the stream's work");
}

Owned Stream::capture(const std::function<void()> &work) const {
  const ContextScope scope(context_);
  check(driver().begin_capture(handle(), kCaptureThreadLocal), "start a capture");
  Handle graph = nullptr;
  try {
    work();
  } catch (...) {
    if (driver().end_capture(handle(), &graph) == 0)
      driver().destroy_graph(graph);
    throw;
  }
  check(driver().end_capture(handle(), &graph), "end a capture");
  const Owned captured = context_.own(graph, driver().destroy_graph);
  Handle instance = nullptr;
  check(driver().instantiate_graph(&instance, graph, 0), "instantiate a graph");
  return context_.own(instance, driver().destroy_graph_instance);
}

void Stream::replay(const Owned &graph) const {
  const ContextScope scope(context_);
  check(driver().launch_graph(graph.get(), handle()), "replay a graph");
}

Owned Stream::mark() const {
  const ContextScope scope(context_);
  Handle event = nullptr;
  check(driver().create_event(&event, 0), "create an event");
  Owned owned = context_.own(event, driver().destroy_event);
  check(driver().record_event(event, handle()), "record an event");
  return owned;
}

double Stream::microseconds_between(const Owned &start, const Owned &end) const {
  const ContextScope scope(context_);
  float milliseconds = 0;
  check(driver().elapsed_milliseconds(&milliseconds, start.get(), end.get()), "read an event's time");
  return 1000.0 * milliseconds;
}

} // namespace moegen::cuda

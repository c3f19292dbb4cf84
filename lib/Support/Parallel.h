#pragma once

#include <cstddef>
#include <functional>

namespace moegen {

// Calls `work` for 0..count-1 on the cores that this process may use. The first exception stops the rest, and is
// thrown here.
void parallel_for(std::size_t count, const std::function<void(std::size_t)> &work);

} // namespace moegen

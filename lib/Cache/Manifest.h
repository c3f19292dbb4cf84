// The specs that a program prepared, a line of JSON each, for `moe-gen compile` to build ahead of time.
#pragma once

#include <filesystem>
#include <optional>
#include <vector>

#include "Kernel/Scheduling.h"

namespace moegen {

struct ManifestEntry {
  Spec spec;
  std::optional<Schedule> schedule = std::nullopt; // if the program named one
};

// Adds to the file that MOEGEN_MANIFEST names, if it names one. Any number of processes may share it.
void note_in_manifest(const ManifestEntry &entry);

std::vector<ManifestEntry> read_manifest(const std::filesystem::path &path);

} // namespace moegen

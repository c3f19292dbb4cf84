#include "Cache/Manifest.h"

#include "Kinds/Registry.h"
#include "Support/Environment.h"
#include "Support/Errors.h"
#include "Support/Files.h"
#include "Support/SharedFile.h"

namespace moegen {
namespace {

constexpr int kManifestVersion = 1;

ManifestEntry parse_entry(std::string_view line) {
  const Json json = parse_json(line);
  check_version(member(json, "version"), kManifestVersion);
  check_keys(json, {"version", "spec", "schedule"});
  ManifestEntry entry = {stored_spec_from_json(member(json, "spec"))};
  if (json.contains("schedule"))
    entry.schedule = parse_legal_schedule(entry.spec, as_string(json["schedule"], "schedule"));
  return entry;
}

} // namespace

void note_in_manifest(const ManifestEntry &entry) {
  const auto path = environment("MOEGEN_MANIFEST");
  if (!path)
    return;
  Json json = {{"version", kManifestVersion}, {"spec", changed_fields(entry.spec->of_kernels())}};
  if (entry.schedule)
    json["schedule"] = entry.schedule->name();
  try {
    add_line_once(*path, json.dump());
  } catch (const Error &error) {
    warn_once("manifest", cat("MOEGEN_MANIFEST is not being written: ", error.what()));
  }
}

std::vector<ManifestEntry> read_manifest(const std::filesystem::path &path) {
  std::vector<ManifestEntry> entries;
  int number = 0;
  const std::string text = read_text_file(path);
  for (std::string_view rest = text; !rest.empty();) {
    const std::string_view line = trim(take_line(rest));
    if (++number; !line.empty() && !line.starts_with("//") && !line.starts_with('#'))
      entries.push_back(blaming(cat(path.string(), ", line ", number), [&] { return parse_entry(line); }));
  }
  if (entries.empty())
    refuse(path.string(), " lists no router");
  return entries;
}

} // namespace moegen

#include "Cache/Export.h"

#include "Kernel/Scheduling.h"
#include "Kinds/Registry.h"
#include "Support/Environment.h"
#include "Support/Errors.h"
#include "Support/Figures.h"
#include "Support/Hash.h"

namespace moegen {
namespace {

// The first line is this, the version and the checksum of all that follows. Then come a line of JSON, which holds the
// records and the sizes of the cache entries, and those entries.
constexpr std::string_view kMagic = "moe-gen export ";
constexpr int kExportVersion = 1;

std::string name_of(const Record &record) {
  return cat("the record of ", changed_fields(record.spec).dump(), " at ", counted(record.rows, "row"));
}

void check_schedule(const Record &record) {
  blaming(name_of(record), [&] { parse_legal_schedule(record.spec, record.schedule, {record.gpu.arch}); });
}

// One of two on a subject would be lost.
void check_is_first(const Record &record, std::set<std::string> &subjects) {
  if (!subjects.insert(record.subject()).second)
    refuse(name_of(record), " is the second for its GPU and bucket");
}

} // namespace

std::string encode_export(const Export &contents) {
  std::string entries;
  Json sizes = Json::array();
  for (const Cubin &cubin : contents.cubins) {
    const std::string entry = encode_entry(cubin);
    sizes.push_back(entry.size());
    entries += entry;
  }
  const std::string body =
      Json{{"records", records_to_json(contents.records)}, {"entry_bytes", sizes}}.dump() + '\n' + entries;
  return cat(kMagic, kExportVersion, ' ', hash_hex(body), '\n', body);
}

bool is_export(std::string_view bytes) { return bytes.starts_with(kMagic); }

Export decode_export(std::string_view bytes) {
  if (!is_export(bytes))
    refuse("not a file from `moe-gen cache export`");
  const std::vector<std::string> words = split(take_line(bytes).substr(kMagic.size(), 100), ' ');
  check_version(words.front(), kExportVersion);
  if (words.back() != hash_hex(bytes))
    refuse("the checksum does not match; the file was cut short or changed");

  const Json index = parse_json(take_line(bytes));
  Export contents = {.records = records_from_json(member(index, "records"))};
  for (const Json &size : as_list(member(index, "entry_bytes"), "entry_bytes")) {
    const std::string_view entry = bytes.substr(0, as_integer(size, "entry_bytes"));
    const std::optional<Cubin> cubin = decode_entry(entry);
    if (!cubin)
      refuse("cubin ", contents.cubins.size() + 1, " is damaged");
    contents.cubins.push_back(*cubin);
    bytes.remove_prefix(entry.size());
  }
  if (!bytes.empty())
    refuse(counted(bytes.size(), "byte follows", "bytes follow"), " the last cubin");
  return contents;
}

Export export_cache(IfUnreadable policy) {
  const std::optional<std::filesystem::path> root = cache_folder();
  if (!root)
    refuse("there is no cache, since HOME is not set. Set MOEGEN_CACHE_DIR");
  if (std::error_code unknown; !std::filesystem::exists(*root, unknown) && !unknown)
    refuse("there is no cache at ", root->string(), ". Set MOEGEN_CACHE_DIR to its folder");
  Export contents = {.cubins = CubinCache().entries(policy)};
  std::set<std::string> subjects;
  for (const Record &record : RecordStore().all(policy)) {
    try {
      check_schedule(record);
      check_is_first(record, subjects);
      contents.records.push_back(record);
    } catch (const Error &error) {
      if (policy == IfUnreadable::RefuseDamageToo)
        throw;
      warn_once(error.what(), cat("leaving out ", error.what()));
    }
  }
  return contents;
}

std::size_t import_cache(const Export &contents, bool replace) {
  std::set<std::string> subjects;
  for (const Record &record : contents.records) {
    check_schedule(record);
    check_is_first(record, subjects);
  }

  const RecordStore store;
  const CubinCache cache;
  std::set<std::string> kept;
  if (!replace)
    for (const Record &record : store.all())
      kept.insert(record.subject());
  std::vector<Draft> drafts;
  for (const Record &record : contents.records)
    if (!kept.contains(record.subject()))
      drafts.push_back(store.draft(record));
  const std::size_t saved = drafts.size();
  std::set<std::string> keys;
  for (const Cubin &cubin : contents.cubins) {
    drafts.push_back(cache.draft(cubin));
    keys.insert(cubin.key);
  }
  for (Draft &draft : drafts)
    draft.commit();
  cache.trim(keys);
  return saved;
}

} // namespace moegen

#include "Cache/Export.h"
#include "Command.h"
#include "Cuda/Nvrtc.h"
#include "Emulator/BuildCache.h"
#include "Kinds/Registry.h"
#include "Options.h"
#include "Support/Errors.h"
#include "Support/Figures.h"
#include "Support/Files.h"
#include "Support/Json.h"

namespace moegen::tool {
namespace {

struct Path {
  explicit Path(CLI::App & /*app*/) {}

  static void run() {
    const auto folder = cache_folder();
    if (!folder)
      fail(ErrorKind::Unavailable, "there is no cache folder, since HOME is not set. Set MOEGEN_CACHE_DIR");
    print(folder->string() + '\n');
  }
};

class List {
public:
  explicit List(CLI::App &app) { add_json_flag(app, json_); }

  void run() const {
    Json cubins = Json::array();
    std::vector<std::vector<std::string>> lines = {{"key", "kernel", "arch", "nvrtc", "registers", "bytes"}};
    for (const Cubin &cubin : CubinCache().entries(IfUnreadable::Refuse)) {
      const std::string nvrtc = cuda::version_name(cubin.nvrtc_version);
      cubins.push_back({{"key", cubin.key},
                        {"kernel", cubin.kernel},
                        {"arch", cubin.arch.name()},
                        {"nvrtc", nvrtc},
                        {"registers", cubin.registers},
                        {"bytes", cubin.image.size()}});
      lines.push_back(
          {cubin.key, cubin.kernel, cubin.arch.name(), nvrtc, cat(cubin.registers), cat(cubin.image.size())});
    }
    const std::vector<Record> records = RecordStore().all(IfUnreadable::Refuse);
    std::vector<std::vector<std::string>> record_lines = {{"gpu", "rows", "schedule", "us", "spec"}};
    for (const Record &record : records)
      record_lines.push_back({quote(record.gpu.name), cat(record.rows), quote(record.schedule),
                              decimals(record.microseconds, 2), changed_fields(record.spec).dump()});
    print(json_ ? to_text({{"cubins", cubins}, {"records", records_to_json(records)}})
                : table(lines) + (records.empty() ? "" : '\n' + table(record_lines)));
  }

private:
  bool json_ = false;
};

class Clear {
public:
  explicit Clear(CLI::App &app) { app.add_flag("--records", records_, "Remove the tuning records too"); }

  void run() const {
    note(cat("removed ", counted(CubinCache().clear() + emulator::BuildCache().clear(), "compiled kernel")));
    if (records_)
      note(cat("removed ", counted(RecordStore().clear(), "tuning record")));
  }

private:
  bool records_ = false;
};

class ExportCache {
public:
  explicit ExportCache(CLI::App &app) { app.add_option("file", file_, "The file to write")->required(); }

  void run() const {
    const ReservedOutputs reserved = reserve_outputs({{"the export", file_}});
    // The old file may hold the only sound copy of what is damaged.
    const bool replaces = holds_data(file_);
    const Export contents = blaming(replaces ? cat("cannot export over ", file_) : "cannot export", [&] {
      return export_cache(replaces ? IfUnreadable::RefuseDamageToo : IfUnreadable::Refuse);
    });
    // A volume that is not mounted looks like this.
    if (contents.records.empty() && contents.cubins.empty() && replaces)
      refuse("the cache at ", cache_folder().value().string(), " holds nothing to export, so ", file_,
             " is left as it is");
    write_file(file_, encode_export(contents));
    note(cat("exported ", counted(contents.records.size(), "tuning record"), " and ",
             counted(contents.cubins.size(), "compiled kernel")));
  }

private:
  std::string file_;
};

class ImportCache {
public:
  explicit ImportCache(CLI::App &app) {
    app.add_option("file", file_, "From `cache export`, or a file of tuning records")->required();
    app.add_flag("--replace", replace_, "Let its records replace yours for the same GPU, spec and rows");
  }

  void run() const {
    const Export contents = read();
    const std::size_t saved = blaming("cannot import " + file_, [&] { return import_cache(contents, replace_); });
    note(
        cat("imported ", counted(saved, "tuning record"), " and ", counted(contents.cubins.size(), "compiled kernel")));
    if (saved < contents.records.size())
      note(cat("kept your own in place of ", contents.records.size() - saved, " more; see --replace"));
  }

private:
  [[nodiscard]] Export read() const {
    const std::string bytes = read_file(file_, std::size_t{4} << 30);
    if (is_export(bytes))
      return blaming(file_, [&] { return decode_export(bytes); });
    const Json json = blaming("neither an export nor tuning records: " + file_, [&] {
      if (bytes.size() > kLongestTextFile)
        refuse("it is larger than the limit of ", kLongestTextFile >> 20, " MiB");
      return parse_json(as_utf8(bytes));
    });
    return {.records = blaming(file_, [&] { return records_from_json(json); })};
  }

  std::string file_;
  bool replace_ = false;
};

} // namespace

void add_cache(CLI::App &app) {
  CLI::App *cache = app.add_subcommand("cache", "Look after the cache; MOEGEN_CACHE_DIR moves it");
  cache->require_subcommand(1)->footer("Example:\n  moe-gen cache list");
  add_command<Path>(*cache, "path", "Print the cache's folder", "du -sh \"$(moe-gen cache path)\"");
  add_command<List>(*cache, "list", "List what the cache holds", "moe-gen cache list --json");
  add_command<Clear>(*cache, "clear", "Remove the compiled kernels", "moe-gen cache clear");
  add_command<ExportCache>(*cache, "export", "Pack the tuning records and compiled kernels into one file",
                           "moe-gen cache export h200.moegen");
  add_command<ImportCache>(*cache, "import", "Add such a file to the cache; it holds code, so trust its source",
                           "moe-gen cache import h200.moegen");
}

} // namespace moegen::tool

#include "Command.h"
#include "Kinds/Registry.h"
#include "Options.h"
#include "SpecOptions.h"
#include "Support/Errors.h"
#include "Support/Figures.h"
#include "Support/Files.h"
#include "Tuning/Report.h"
#include "Tuning/Sweep.h"
#include "Tuning/Tuner.h"

namespace moegen::tool {
namespace {

Json to_json(const Candidate &candidate) {
  const std::optional<double> time = candidate.microseconds();
  return {{"schedule", candidate.schedule.name()},
          {"fate", fate_name(candidate.fate)},
          {"why", candidate.why},
          {"registers", candidate.build.registers},
          {"us", time ? Json(*time) : Json()}};
}

Json to_json(const Measurements &measured) {
  Json routers = Json::array();
  for (const auto &[spec, outcomes] : measured.routers) {
    Json results = Json::array();
    for (const Outcome &outcome : outcomes) {
      Json candidates = Json::array();
      for (const Candidate &candidate : outcome.candidates)
        candidates.push_back(to_json(candidate));
      results.push_back({{"rows", outcome.rows},
                         {"floor_us", outcome.floor_microseconds},
                         {"schedule", outcome.winner().schedule.name()},
                         {"us", outcome.winner().microseconds().value()},
                         {"candidates", candidates}});
    }
    routers.push_back({{"spec", spec_to_json(spec)}, {"results", results}});
  }
  return {{"device", measured.device}, {"routers", routers}};
}

class Tune {
public:
  explicit Tune(CLI::App &app) : spec_(app) {
    CLI::Option *rows = add_row_counts(app, options_.rows, "Row counts to tune, at most one a bucket");
    CLI::Option *sweep =
        app.add_option("--sweep", sweep_, "Tune the routers of this file; what already has a record is skipped")
            ->type_name("FILE")
            ->excludes(rows);
    app.add_flag("--again", again_, "With --sweep, skip nothing")->needs(sweep);
    app.add_option("--budget", options_.budget_seconds, "For each router: try no more candidates after this long")
        ->type_name("SECONDS");
    app.add_option("--records", records_file_, "Also write these routers' records here")->type_name("FILE");
    add_report_option(app, report_file_);
    add_json_flag(app, json_);
    options_.progress = note;
  }

  void run() const {
    if (sweep_ && spec_.is_given())
      refuse("--sweep names its own routers, so it takes no --spec, --config, --model or field");
    const ReservedOutputs reserved = reserve_outputs({{"--report", report_file_}, {"--records", records_file_}});
    const Sweep sweep = sweep_ ? read_sweep(*sweep_) : Sweep{{spec_.spec()}, options_.rows};
    check_tune_options(sweep.specs.front(), options_);
    const Gpu gpu(0);
    if (records_file_)
      records_of(sweep, gpu); // a record that cannot be read is refused before the work

    Measurements measured = {.device = gpu.model().name};
    for (std::size_t i = 0; i < sweep.specs.size(); ++i) {
      TuneOptions options = options_;
      options.rows = rows_to_tune(sweep.specs[i], sweep.rows);
      if (sweep_ && !again_)
        std::erase_if(options.rows, [&](std::int64_t rows) { return stored(sweep.specs[i], gpu, rows).has_value(); });
      note(cat('[', i + 1, '/', sweep.specs.size(), "] ", options.rows.empty() ? "already tuned: " : "tuning ",
               changed_fields(sweep.specs[i]).dump()));
      if (!options.rows.empty())
        measured.routers.push_back({sweep.specs[i], tune_spec(sweep.specs[i], gpu, options)});
    }
    print(json_ ? to_text(to_json(measured)) : as_tables(measured));
    if (report_file_ && measured.routers.empty() && holds_data(*report_file_))
      note(cat("nothing was timed, so ", *report_file_, " is left as it is; see --again"));
    else if (report_file_)
      write_file(*report_file_, html_report(measured));
    if (records_file_)
      write_file(*records_file_, to_text(records_to_json(records_of(sweep, gpu))));
  }

private:
  static std::optional<Record> stored(const Spec &spec, const Gpu &gpu, std::int64_t rows,
                                      IfUnreadable policy = IfUnreadable::Skip) {
    return RecordStore().on_subject_of({.gpu = gpu.model(), .spec = spec->of_kernels(), .rows = rows}, policy);
  }

  static std::vector<Record> records_of(const Sweep &sweep, const Gpu &gpu) {
    std::vector<Record> records;
    for (const Spec &spec : sweep.specs)
      for (const std::int64_t rows : rows_to_tune(spec, sweep.rows))
        if (const std::optional<Record> record = stored(spec, gpu, rows, IfUnreadable::Refuse))
          records.push_back(*record);
    return records;
  }

  static std::string as_tables(const Measurements &measured) {
    std::vector<std::string> tables;
    for (const auto &[spec, outcomes] : measured.routers) {
      std::vector<std::vector<std::string>> lines = {{"rows", "floor us", "default us", "us", "schedule"}};
      for (const Outcome &outcome : outcomes) {
        const std::optional<double> usual = outcome.candidates.front().microseconds();
        lines.push_back({cat(outcome.rows), decimals(outcome.floor_microseconds, 2), usual ? decimals(*usual, 2) : "-",
                         decimals(outcome.winner().microseconds().value(), 2), outcome.winner().schedule.name()});
      }
      tables.push_back(cat(changed_fields(spec).dump(), " on ", measured.device, '\n', table(lines)));
    }
    return join(tables, "\n");
  }

  SpecOptions spec_;
  TuneOptions options_;
  std::optional<std::string> sweep_;
  std::optional<std::string> records_file_;
  std::optional<std::string> report_file_;
  bool again_ = false;
  bool json_ = false;
};

} // namespace

void add_tune(CLI::App &app) {
  add_command<Tune>(app, "tune", "Find the fastest schedules on this GPU, and save them for every later prepare",
                    "moe-gen tune --model deepseek-v3 --logits-dtype bf16 --report tuning.html");
}

} // namespace moegen::tool

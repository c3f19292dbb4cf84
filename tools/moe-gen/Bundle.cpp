#include "Command.h"
#include "Compiler/Emit/KernelName.h"
#include "Options.h"
#include "Support/Errors.h"
#include "Support/Files.h"
#include "Tuning/BundleList.h"

namespace fs = std::filesystem;

namespace moegen::tool {
namespace {

// It is in the opening comment of both files.
constexpr std::string_view kBundleMark = "by `moe-gen bundle` ";

std::string as_make_word(const fs::path &path) {
  return replace_all(replace_all(replace_all(fs::absolute(path).string(), "$", "$$"), "#", "\\#"), " ", "\\ ");
}

std::string make_rule(const fs::path &target, const std::vector<fs::path> &inputs) {
  std::vector<std::string> words(inputs.size());
  std::ranges::transform(inputs, words.begin(), as_make_word);
  return cat(as_make_word(target), ": ", join(words, " "), '\n');
}

// The user does not spell out these files' names, and a project may well have a kernels.cu of its own.
void check_is_no_one_elses(const fs::path &output) {
  if (holds_data(output) && read_file(output, SIZE_MAX).find(kBundleMark) == std::string::npos)
    refuse("cannot write ", output.string(),
           ": it is not a bundle's file, and would be lost. Give another --name or --output, or remove it");
}

class WriteBundle {
public:
  explicit WriteBundle(CLI::App &app) {
    app.add_option("list", list_, "A JSON file that names the specs")->type_name("FILE")->required();
    app.add_option("--name", name_, "Of the namespace and of both files (default: the list's, less its extension)");
    app.add_option("--arch", archs_, "Targets, with commas between them (default sm_80,sm_90)")
        ->delimiter(',')
        ->allow_extra_args(false);
    app.add_option("-o,--output", folder_, "Write NAME.h and NAME.cu in this folder (default: the current one)")
        ->type_name("FOLDER");
    app.add_option("--depfile", depfile_, "Also write the files that were read, as a rule for make or ninja")
        ->type_name("FILE");
  }

  void run() const {
    const std::string name = name_.value_or(fs::path(list_).stem());
    check_name(name_ ? "--name" : "there is no --name, so the list's name", name, Scope::Global);
    std::set<cuda::Arch> targets;
    for (const std::string &arch : archs_)
      targets.insert(cuda::Arch::parse(arch));
    const fs::path header = fs::path(folder_) / (name + ".h");
    const fs::path source = fs::path(folder_) / (name + ".cu");
    check_is_no_one_elses(header);
    check_is_no_one_elses(source);
    const ReservedOutputs reserved =
        reserve_outputs({{"the header", header}, {"the source", source}, {"--depfile", depfile_}});

    const BundleList list = read_bundle_list(list_);
    const BundleFiles files = emit_bundle(name, list.specs, targets);
    write_file(source, files.source);
    write_file(header, files.header);
    if (depfile_)
      write_file(*depfile_, make_rule(source, list.files));
  }

private:
  std::string list_;
  std::optional<std::string> name_;
  std::vector<std::string> archs_ = {"sm_80", "sm_90"};
  std::string folder_;
  std::optional<std::string> depfile_;
};

} // namespace

void add_bundle(CLI::App &app) {
  add_command<WriteBundle>(app, "bundle", "Write many specs' kernels as one header and one source; needs no GPU",
                           "moe-gen bundle routers.json --arch sm_80,sm_90 -o third_party");
}

} // namespace moegen::tool

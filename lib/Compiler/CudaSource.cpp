#include "Compiler/CudaSource.h"

#include <algorithm>
#include <cctype>
#include <set>

#include "Spec/Arguments.h"
#include "Spec/Expression.h"
#include "Spec/Meaning.h"
#include "Spec/Names.h"
#include "Spec/SpecJson.h"
#include "Support/Embedded.h"
#include "Support/Errors.h"

namespace moegen {

EmbeddedFiles embedded_templates();

namespace {

constexpr std::size_t kLineWidth = 120;

// Fills lines with `words`.
std::string wrapped(std::string line, const std::vector<std::string> &words, std::string_view indent) {
  std::string text;
  for (const std::string &word : words) {
    if (line.size() + word.size() >= kLineWidth) {
      text += line + '\n';
      line = indent;
    }
    line += (line.ends_with('(') ? "" : " ") + word;
  }
  return text + line;
}

// The flags that give this spec, less the launch arguments, which must not change the source or its cache key.
std::vector<std::string> flags_of(const AnySpec &spec) {
  Json fields = changed_fields(kernel_spec(spec));
  // Printed from its terms, so that none of the user's text reaches the source.
  if (const auto router = router_of(spec); router && !is_built_in(router->score))
    fields["score"] = '"' + expression_text(parse_expression(router->score)) + '"';
  std::vector<std::string> flags;
  for (const auto &[name, value] : fields.items())
    flags.push_back(
        cat("--", replace_all(name, "_", "-"), ' ', value.is_string() ? value.get<std::string>() : value.dump()));
  return flags;
}

std::string purpose_of(const Launch &launch) {
  if (const auto router = router_of(launch.spec))
    return cat("each row's best ", router->top_k, " of ", router->experts, " experts, and their weights",
               router->sort == Sort::None ? "" : ", sorted");
  if (const auto activation = activation_of(launch.spec))
    return cat(name_of(activation->formula), " of the valid rows");
  if (sort_of(launch.spec))
    return launch.task == Task::Count ? "how many slots each expert has in each tile"
                                      : "the slots in the order of their experts";
  return launch.task == Task::ProjectParts ? "the parts of the gate's logits" : "the gate's logits";
}

std::string blocks_of(const Grid &grid) {
  std::string text =
      cat("ceil(rows", grid.items_per_row == 1 ? "" : cat(" * ", grid.items_per_row), " / ", grid.items_per_block, ')');
  if (grid.most_blocks != Grid().most_blocks)
    text = cat("clamp(", text, ", ", std::max<std::int64_t>(grid.fewest_blocks, 1), ", ", grid.most_blocks, ')');
  if (grid.extra_blocks > 0)
    text += cat(" + ", grid.extra_blocks);
  return grid.copies == 1 ? text : cat(grid.copies, " * ", text);
}

std::string parameter_text(const Launch &launch, const std::string &name) {
  if (name == "block_size")
    return cat("i64, from 1 to ", kLargestSortBlock);
  if (name == "sorted_length")
    return "i64, at least " + least_sorted_length(sort_of(launch.spec).value());
  const std::vector<Argument> arguments = arguments_of(launch.spec);
  if (const auto found = std::ranges::find(arguments, name, &Argument::name); found != arguments.end())
    return describe_with_role(*found) + (found->role == Role::Indices ? ", as {data, element_bytes}" : "");
  const AnySpec user = gate_of(launch.spec) ? AnySpec(gate_of(launch.spec).value()) : launch.spec;
  return cat(workspace_bytes(user, most_rows(user)), " bytes, aligned to 16, that pass from one kernel to the next");
}

std::string_view template_text(std::string_view name) {
  const EmbeddedFiles files = embedded_templates();
  const auto found = std::ranges::find(files, name, &EmbeddedFile::name);
  if (found == files.end())
    fail(ErrorKind::Internal, "the device library has no ", name);
  return found->text;
}

void append_expanded(std::string &text, std::string_view code, std::set<std::string> &included) {
  constexpr std::string_view kInclude = "#include \"";
  std::string own;
  for (const std::string &line : split(code, '\n')) {
    if (!line.starts_with(kInclude)) {
      const bool is_second_blank = line.empty() && (own.empty() || own.ends_with("\n\n"));
      if (line != "#pragma once" && !is_second_blank)
        own += line + '\n';
      continue;
    }
    const std::string name = line.substr(kInclude.size(), line.size() - kInclude.size() - 1);
    if (included.insert(name).second)
      append_expanded(text,
                      cat("#ifndef MOE_", replace_all(name, ".", "_"), "\n#define MOE_", replace_all(name, ".", "_"),
                          '\n', template_text(name), "#endif\n"),
                      included);
  }
  text += own;
}

} // namespace

std::string wrapped_list(const std::string &head, std::string_view list) {
  std::vector<std::string> words;
  for (const std::string &item : split(list, ','))
    words.push_back(cat(trim(item), ','));
  words.back().pop_back();
  return wrapped(head, words, "   ");
}

std::string least_sorted_length(const SortSpec &spec) {
  const std::string slots = cat("rows * ", spec.top_k);
  return cat(slots, " + (", slots, " < ", spec.experts, " ? ", slots, " : ", spec.experts, ") * (block_size - 1)");
}

std::string emit_command(const AnySpec &spec, const Schedule &schedule, std::span<const std::string> more_flags) {
  std::vector<std::string> flags = flags_of(spec);
  flags.push_back("--schedule " + schedule.name());
  flags.insert(flags.end(), more_flags.begin(), more_flags.end());
  return wrapped("//   moe-gen emit", flags, "//      ") + '\n';
}

std::string banner(const Launch &launch, const Kernel &kernel, const std::string &command) {
  std::string text = cat(
      "// ", kernel.name, ": ", purpose_of(launch), command.empty() ? ".\n" : ". Generated by\n" + command,
      "//\n// The kernel is at the end, after the part of the device library that it calls. ",
      "Compile as C++17, for sm_80 or later.\n// Launch ", blocks_of(kernel.grid), " blocks of ", kernel.threads,
      " threads, for 1 to ", most_rows(launch) == kMostRows ? "2^31 - 1" : cat(most_rows(launch)), " rows, with:\n");
  for (const std::string &name : kernel.parameters)
    text += cat("//   ", name, std::string(std::max<std::ptrdiff_t>(18 - std::ssize(name), 1), ' '),
                parameter_text(launch, name), '\n');
  if (kernel.waits)
    text += "// Compiled for sm_90 or later, it may be launched with programmatic stream serialization (PDL).\n";
  return text + '\n';
}

std::string tidied(std::string_view code) {
  std::string text;
  bool in_loop = false;
  for (const std::string &line : split(code, '\n')) {
    const std::size_t name = line.find(" void ");
    in_loop = in_loop && line != "  }";
    if (line.starts_with("extern") && name != std::string::npos) {
      const std::size_t list = line.find('(', name) + 1;
      text += wrapped_list(line.substr(0, list), line.substr(list)) + '\n';
    } else if (line != "  return;") {
      text += cat(line.starts_with("  //") && !text.ends_with("{\n") ? "\n" : "", in_loop ? "  " : "", line,
                  line == "}" ? "\n\n" : "\n");
    }
    in_loop = in_loop || line.starts_with("  for (");
  }
  return text;
}

std::string with_templates(std::string_view code) {
  std::string text;
  std::set<std::string> included;
  append_expanded(text, code, included);
  return cat(trim(text), '\n');
}

} // namespace moegen

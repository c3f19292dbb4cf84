#include "Kinds/Balance/Spec.h"

#include "Kernel/Fields.h"
#include "Kernel/Launch.h"
#include "Kinds/Router/Spec.h"

namespace moegen {
namespace {

// Of a part in the workspace: the probabilities' sums, the counts, and the z loss's sum.
int part_words(const BalanceSpec &spec) { return 2 * spec.experts + 1; }

Argument total(std::string_view name, DType dtype, std::vector<Extent> shape) {
  return {.name = name, .role = Role::Output, .dtype = dtype, .shape = std::move(shape), .is_total = true};
}

} // namespace

const Kind &balance_kind() {
  static const Kind kind = {
      .name = "balance",
      .fields = {required(field<&BalanceSpec::experts>("experts")), required(field<&BalanceSpec::top_k>("top_k")),
                 field<&BalanceSpec::score>("score"),
                 field<&BalanceSpec::sequences>("sequences", "How many sequences have sums of their own (default 1)"),
                 field<&BalanceSpec::interleaved>("interleaved", "They take turns at the rows, as in Megatron"),
                 field<&BalanceSpec::z_loss>("z_loss", "Also sum the squares of the rows' logsumexp"),
                 field<&BalanceSpec::guard>("guard"), field<&BalanceSpec::logits_dtype>("logits_dtype"),
                 field<&BalanceSpec::pdl>("pdl")},
      .blank = BalanceSpec(),
      .dtype_field = "logits_dtype"};
  return kind;
}

std::shared_ptr<const Definition> define(const BalanceSpec &spec) { return std::make_shared<BalanceDefinition>(spec); }

Extent balance_parts(const BalanceSpec &spec) {
  return min(ceil_div(Extent::rows(), std::int64_t{std::max(spec.sequences, 1)} * kBalanceWarps),
             most_balance_parts(spec));
}

RouterSpec router_of(const BalanceSpec &spec) {
  return {.experts = spec.experts,
          .top_k = spec.top_k,
          .score = spec.score,
          .select = Select::Given,
          .guard = spec.guard,
          .logits_dtype = spec.logits_dtype};
}

void check_balance(const BalanceSpec &spec) {
  router_of(spec).validate();
  check_range("sequences", spec.sequences, 1, 4096);
}

BalanceSpec printable_balance(BalanceSpec spec) {
  spec.score = Spec(router_of(spec))->printable().as<RouterSpec>()->score;
  return spec;
}

Signature balance_inputs(const BalanceSpec &spec) {
  Signature signature(kMostBalanceRows);
  add_logits_argument(signature, router_of(spec));
  add_guard_arguments(signature, spec.guard);
  return signature;
}

Signature BalanceDefinition::signature() const {
  const BalanceSpec &spec = this->spec();
  Signature signature = balance_inputs(spec);
  signature.add({"ids", Role::Indices, DType::I32, {Extent::rows(), spec.top_k}});
  signature.add(total("prob_sums", DType::F32, {spec.sequences, spec.experts}));
  signature.add(total("counts", DType::I32, {spec.sequences, spec.experts}));
  signature.add_if(spec.z_loss, total("z_sums", DType::F32, {spec.sequences}));
  signature.finish(balance_parts(spec) * (std::int64_t{4} * spec.sequences * part_words(spec)));
  return signature;
}

std::vector<Step> BalanceDefinition::explain() const {
  return {{"score", cat(spec().score, " of ", spec().experts, " logits, over the row's sum")},
          {"sum", cat("those, the ids' counts", spec().z_loss ? " and logsumexp squared" : "", ", for each of ",
                      spec().sequences, " sequences")}};
}

const Space &BalanceSchedule::space() {
  static const Space space = {"balance", {{"columns", {4, 8, 16}}}};
  return space;
}

std::vector<Launch> BalanceDefinition::launches(const Schedule &schedule, std::int64_t rows,
                                                const Target & /*target*/) const {
  const int columns = schedule.get<BalanceSchedule>().value().columns;
  const Launch of_parts = {.spec = spec(),
                           .schedule = schedule,
                           .task = kSumPartsTask,
                           .name = cat("moe_balance_total_e", spec().experts),
                           .purpose = "each sequence's sums, from its parts",
                           .threads = kBalanceTeam * columns,
                           .blocks = std::int64_t{spec().sequences} * ceil_div(part_words(spec()), columns)};
  if (rows == 0)
    return {of_parts};
  return {{.spec = spec(),
           .schedule = {},
           .task = "sum_rows",
           .name = cat("moe_balance_e", spec().experts, "_k", spec().top_k),
           .purpose = "the sums of a part of a sequence",
           .threads = 32 * kBalanceWarps,
           .blocks = balance_parts(spec()) * spec().sequences},
          of_parts};
}

} // namespace moegen

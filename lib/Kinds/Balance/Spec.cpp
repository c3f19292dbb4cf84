#include "Kinds/Balance/Spec.h"

#include "Kernel/Fields.h"
#include "Kernel/Launch.h"
#include "Kinds/Router/Spec.h"
#include "Support/Figures.h"

namespace moegen {
namespace {

Argument total(std::string_view name, DType dtype, std::vector<Extent> shape) {
  return {.name = name, .role = Role::Output, .dtype = dtype, .shape = std::move(shape), .is_total = true};
}

// Of a sequence. The last column has the sum of squares and the live rows.
int groups_of(const BalanceSpec &spec, int columns) { return ceil_div(spec.experts + 1, columns); }

int parts_for_a_thread(const BalanceSpec &spec, BalanceSchedule schedule) {
  return ceil_div(BalanceLayout(spec).most_parts * schedule.columns, kWarpSize * schedule.warps);
}

// What makes a router's scores other than those of its logits, one for each expert.
const char *rescoring_field(const RouterSpec &router) {
  if (transforms_logits(router))
    return logit_transform(router);
  if (router.class_logits)
    return "class_logits";
  return router.shared_logits ? "shared_logits" : "logit_parts";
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
                 field<&BalanceSpec::pdl>("pdl"),
                 field<&BalanceSpec::count_best>("count_best", "Count each row's best logits, and take no ids"),
                 field<&BalanceSpec::balance_coeff>("balance_coeff", "The balancing loss's factor (default 1)"),
                 field<&BalanceSpec::z_coeff>("z_coeff", "The z loss's factor (default 1)")},
      .blank = BalanceSpec(),
      .dtype_field = "logits_dtype"};
  return kind;
}

std::shared_ptr<const Definition> define(const BalanceSpec &spec) { return std::make_shared<BalanceDefinition>(spec); }

RouterSpec router_of(const BalanceSpec &spec) {
  return {.experts = spec.experts,
          .top_k = spec.top_k,
          .score = spec.score,
          .select = Select::Given,
          .guard = spec.guard,
          .logits_dtype = spec.logits_dtype};
}

BalanceSpec balance_of(const RouterSpec &router) {
  if (transforms_logits(router) || logit_columns(router) != router.experts)
    refuse("a router with ", rescoring_field(router),
           " lends no spec to a loss; give the loss its own fields, and the logits as they are scored");
  if ((router.remap != Remap::None || router.packed) && !router.logical_ids)
    refuse("a router with ", router.packed ? "packed" : "remap",
           " lends no spec to a loss, unless it has logical_ids for the loss to count");
  if (router.select == Select::Table)
    refuse("a router with select: table lends no spec to a loss, which cannot see its unknown tokens");
  return {.experts = router.experts,
          .top_k = router.top_k,
          .score = router.score,
          .guard = router.guard,
          .logits_dtype = router.logits_dtype,
          .pdl = router.pdl};
}

void check_balance(const BalanceSpec &spec) {
  router_of(spec).validate();
  check_range("sequences", spec.sequences, 1, 4096);
  check_f32("balance_coeff", spec.balance_coeff);
  check_f32("z_coeff", spec.z_coeff);
  if (spec.z_coeff != 1 && !spec.z_loss)
    refuse("z_coeff needs z_loss");
  if (spec.count_best && !is_built_in(spec.score))
    refuse("count_best needs a built-in score, since an expression may not keep the logits' order");
}

void reset_coefficients(BalanceSpec &spec) { spec.balance_coeff = spec.z_coeff = 1; }

std::string printable_score(const BalanceSpec &spec) {
  return Spec(router_of(spec))->printable().as<RouterSpec>()->score;
}

Signature balance_inputs(const BalanceSpec &spec) {
  Signature signature(kMostBalanceRows);
  add_logits_argument(signature, router_of(spec));
  add_guard_arguments(signature, spec.guard);
  return signature;
}

void add_coefficients(Signature &signature, const BalanceSpec &spec) {
  signature.add({.name = "balance_coeff", .role = Role::Factor, .dtype = DType::F32, .usual = spec.balance_coeff});
  signature.add_if(spec.z_loss, {.name = "z_coeff", .role = Role::Factor, .dtype = DType::F32, .usual = spec.z_coeff});
}

Spec BalanceDefinition::of_kernels() const {
  BalanceSpec plain = spec();
  reset_coefficients(plain);
  return plain;
}

Spec BalanceDefinition::printable() const {
  BalanceSpec printed = spec();
  printed.score = printable_score(spec());
  return printed;
}

Signature BalanceDefinition::signature() const {
  const BalanceSpec &spec = this->spec();
  Signature signature = balance_inputs(spec);
  signature.add_if(!spec.count_best, {"ids", Role::Indices, DType::I32, {Extent::rows(), spec.top_k}});
  signature.add(total("loss", DType::F32, {1}));
  signature.add(total("prob_sums", DType::F32, {spec.sequences, spec.experts}));
  signature.add(total("counts", DType::I32, {spec.sequences, spec.experts}));
  signature.add(total("live_rows", DType::I32, {1}));
  signature.add_if(spec.z_loss, total("z_sums", DType::F32, {spec.sequences}));
  add_coefficients(signature, spec);
  // Each part, and their totals, has whole sectors of four columns.
  signature.finish((BalanceLayout(spec).parts + min(Extent::rows(), 1)) *
                   (std::int64_t{32} * spec.sequences * groups_of(spec, 4)));
  return signature;
}

std::vector<Step> BalanceDefinition::explain() const {
  return {
      {"score", cat(spec().score, " of ", counted(spec().experts, "logit"), ", over the row's sum")},
      {"count", spec().count_best ? cat("each row's best ", counted(spec().top_k, "logit")) : "the given ids"},
      {"sum", cat("both", spec().z_loss ? ", and logsumexp squared" : "",
                  spec().sequences == 1 ? ", over all rows" : cat(", for each of ", spec().sequences, " sequences"))},
      {"loss", cat(spec().balance_coeff, " times the balancing loss",
                   spec().z_loss ? cat(", plus ", spec().z_coeff, " times the z loss") : "")}};
}

const Space &BalanceSchedule::space() {
  static const Space space = {"balance", {{"columns", {1, 2, 4, 8, 16, 32}}, {"warps", {1, 2, 4, 8, 16, 32}}}};
  return space;
}

const char *BalanceDefinition::objection(const Schedule &schedule, const Target & /*target*/) const {
  const auto chosen = schedule.get<BalanceSchedule>();
  return chosen && parts_for_a_thread(spec(), *chosen) > 32 ? "a thread would hold over 32 parts; take more warps"
                                                            : nullptr;
}

// Under PDL, small blocks pile onto the few multiprocessors that the parts leave free, and then wait for their loads.
double BalanceDefinition::penalty(const Part &part, std::int64_t /*rows*/, const Target & /*target*/) const {
  const auto schedule = part.as<BalanceSchedule>();
  const int parts = BalanceLayout(spec()).most_parts;
  return doublings(schedule.columns, std::clamp(128 / parts, 4, 32)) +
         doublings(schedule.warps, std::clamp(parts / 16, 1, 8));
}

std::vector<Launch> BalanceDefinition::launches(const Schedule &schedule, std::int64_t rows,
                                                const Target & /*target*/) const {
  const BalanceLayout layout(spec());
  const BalanceSchedule chosen = schedule.get<BalanceSchedule>().value();
  const Launch of_parts = {.spec = of_kernels(),
                           .schedule = schedule,
                           .task = kSumPartsTask,
                           .name = cat("moe_balance_totals_e", spec().experts),
                           .purpose = "each sequence's sums, from its parts",
                           .threads = kWarpSize * chosen.warps,
                           .blocks = std::int64_t{spec().sequences} * groups_of(spec(), chosen.columns)};
  const Launch of_totals = {.spec = of_kernels(),
                            .schedule = {},
                            .task = "loss",
                            .name = cat("moe_balance_loss_e", spec().experts),
                            .purpose = "a router's loss, from its sums",
                            .threads = layout.loss_threads};
  if (rows == 0)
    return {of_parts, of_totals};
  return {{.spec = of_kernels(),
           .schedule = {},
           .task = kSumRowsTask,
           .name = cat("moe_balance_e", spec().experts, "_k", spec().top_k),
           .purpose = "the sums of a part of a sequence",
           .threads = layout.threads(),
           .blocks = layout.parts * spec().sequences},
          of_parts,
          of_totals};
}

} // namespace moegen

#include "Api/CBoundary.h"
#include "moegen/distributions.h"

// NOLINTNEXTLINE(readability-identifier-naming): the C header names it.
struct moegen_distributions {
  moegen::Distributions distributions;
};

using namespace moegen;

moegen_status moegen_distributions_create(int experts, int layers, uint64_t seed, int device,
                                          moegen_distributions **distributions) {
  return create(distributions, "distributions", [&] { return Distributions(experts, layers, seed, device); });
}

moegen_status moegen_distributions_create_for(const moegen_spec *spec, int layers, uint64_t seed, int device,
                                              const int *routed_layers, size_t routed_count,
                                              moegen_distributions **distributions) {
  return create(distributions, "distributions", [&] {
    const auto *router = required(spec, "spec")->spec.as<RouterSpec>();
    if (router == nullptr)
      refuse("spec must be a router's");
    return Distributions(*router, layers, seed, device, {routed_layers, routed_layers == nullptr ? 0 : routed_count});
  });
}

moegen_status moegen_distributions_set(moegen_distributions *distributions, const char *source) {
  return guarded([&] { required(distributions, "distributions")->distributions.set(required(source, "source")); });
}

moegen_status moegen_distributions_set_layer(moegen_distributions *distributions, int layer, const double *weights,
                                             size_t count) {
  return guarded([&] {
    required(distributions, "distributions")->distributions.set(layer, {required(weights, "weights"), count});
  });
}

moegen_status moegen_distributions_bind(const moegen_distributions *distributions, int layer, moegen_route_args *args) {
  return guarded([&] {
    const auto check_holds = [&](size_t last_member) {
      if (required(args, "args")->struct_size < last_member + sizeof(int64_t))
        refuse("args->struct_size is ", args->struct_size, "; set it to the size of the struct");
    };
    check_holds(offsetof(moegen_route_args, distribution_size));
    RouteArgs bound;
    required(distributions, "distributions")->distributions.bind(layer, bound);
    if (bound.deck != nullptr) {
      check_holds(offsetof(moegen_route_args, deck_turn));
      args->deck = bound.deck;
      args->deck_experts = bound.deck_experts;
      args->deck_top_k = bound.deck_top_k;
      args->deck_turn = bound.deck_turn;
      return;
    }
    args->distribution = bound.distribution;
    args->distribution_size = bound.distribution_size;
    args->seed = bound.seed;
    args->sample_mode = bound.sample_mode;
  });
}

moegen_status moegen_distributions_advance(const moegen_distributions *distributions, void *stream) {
  return guarded([&] { required(distributions, "distributions")->distributions.advance(stream); });
}

void moegen_distributions_destroy(moegen_distributions *distributions) { delete distributions; }

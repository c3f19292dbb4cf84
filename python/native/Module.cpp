// moegen._native. Specs and configs cross as JSON. _native.pyi lists what is here.
#include <nanobind/nanobind.h>
#include <nanobind/stl/array.h>
#include <nanobind/stl/function.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include "Distributions/Deck.h"
#include "Distributions/NamedSources.h"
#include "Distributions/SamplingState.h"
#include "Distributions/Source.h"
#include "Kernel.h"
#include "Kinds/Registry.h"
#include "Kinds/Router/Chain.h"
#include "Models/ModelConfig.h"
#include "Runtime/Emit.h"
#include "Runtime/Prepare.h"
#include "Support/Errors.h"
#include "Support/Figures.h"
#include "Support/Files.h"
#include "Support/Interface.h"

namespace moegen::python {
namespace {

void translate(const std::exception_ptr &thrown, void * /*payload*/) {
  try {
    std::rethrow_exception(thrown);
  } catch (const Error &error) {
    const nb::object type =
        nb::module_::import_("moegen._errors").attr(error.kind() == ErrorKind::InvalidInput ? "InputError" : "Error");
    PyErr_Format(type.ptr(), "%s", error.what());
  }
}

// An int, a size's name, or an operation's name with its two operands.
nb::object to_python(const Extent &extent) {
  constexpr std::array kOperations = {"", "", "add", "multiply", "min", "max", "ceil_div"};
  if (extent.operands().empty())
    return extent.is_size() ? nb::cast(extent.name()) : nb::cast(extent.at(0));
  return nb::make_tuple(kOperations.at(static_cast<std::size_t>(extent.operation())), to_python(extent.operands()[0]),
                        to_python(extent.operands()[1]));
}

nb::tuple shape_of(const Argument &argument) {
  nb::list shape;
  for (const Extent &extent : argument.shape)
    shape.append(to_python(extent));
  return nb::tuple(shape);
}

nb::list outputs_of(const Kernel &kernel) {
  nb::list outputs;
  for (const Argument &output : kernel.keywords().outputs)
    outputs.append(nb::make_tuple(output.name, Torch::instance().dtype(output.dtype), shape_of(output)));
  return outputs;
}

nb::list keywords_of(const Kernel &kernel) {
  nb::list keywords;
  for (const Argument &keyword : kernel.keywords().named) {
    const char *role = keyword.is_written() ? "written" : "read";
    if (keyword.is_scalar())
      role = keyword.role == Role::Factor ? "float" : "int";
    keywords.append(nb::make_tuple(keyword.name, role, shape_of(keyword), keyword.leads, keyword.is_optional,
                                   to_python(keyword.least)));
  }
  return keywords;
}

std::size_t workspace_bytes_of(const Kernel &kernel, std::int64_t max_rows) {
  const Signature &signature = kernel.keywords().signature;
  signature.check_rows(max_rows);
  return signature.workspace_bytes(max_rows);
}

// Its fields and its schedule, or None.
std::optional<std::string> shortcut_of(const Kernel &kernel) {
  const Spec &spec = kernel.keywords().spec;
  const std::optional<Shortcut> shortcut = spec->shortcut();
  if (!shortcut)
    return std::nullopt;
  Json fields = changed_fields(shortcut->spec);
  if (const std::optional<std::string> schedule = shortcut_options(spec, kernel.options()).schedule)
    fields["schedule"] = *schedule;
  return fields.dump();
}

std::string lent_fields(const Kernel &kernel, std::string_view kind) {
  const std::optional<Spec> lent = kernel.keywords().spec->as_kind(kind_named_in({{"kernel", kind}}));
  if (!lent)
    refuse("this spec lends none to ", kind);
  return changed_fields(*lent).dump();
}

void bind_kernel(nb::module_ &module) {
  nb::class_<Kernel>(module, "Kernel")
      .def(
          "__init__",
          [](Kernel *self, std::string_view fields, std::optional<std::string> schedule) {
            new (self) Kernel(spec_from_json(parse_json(fields)), {std::move(schedule)});
          },
          nb::arg(), nb::arg().none())
      .def("spec", [](const Kernel &self) { return spec_to_json(self.keywords().spec).dump(); })
      .def("resolved", [](const Kernel &self) { return resolved_json(self.keywords().spec).dump(); })
      .def("outputs", outputs_of)
      .def("keywords", keywords_of)
      .def("gate_rows", [](const Kernel &self) { return few_gate_rows(self.keywords().signature); })
      .def("workspace_bytes", workspace_bytes_of)
      .def("shortcut", shortcut_of)
      .def("as_kind", lent_fields)
      .def("prepare", [](Kernel &self, int device) { self.plan(device); })
      .def("launch", &Kernel::launch, nb::arg(), nb::arg().none())
      .def("reference", &Kernel::reference)
      .def("launch_if_plain", &Kernel::launch_if_plain, nb::arg(), nb::arg().none())
      .def(
          "tune",
          [](Kernel &self, int device, std::vector<std::int64_t> rows, std::optional<double> budget_seconds,
             std::optional<std::function<void(const std::string &)>> progress) {
            self.tune(device, {std::move(rows), budget_seconds, std::move(progress).value_or(nullptr)});
          },
          nb::arg(), nb::arg(), nb::arg().none(), nb::arg().none())
      .def(
          "emit",
          [](const Kernel &self, std::string stage, std::int64_t rows, std::optional<std::string> arch,
             std::optional<std::string> name, bool launcher) {
            const std::string text =
                emit(self.keywords().spec, {std::move(stage), std::move(arch), as_rows(rows, "rows"),
                                            self.options().schedule, std::move(name), launcher});
            return nb::bytes(text.data(), text.size());
          },
          nb::arg(), nb::arg(), nb::arg().none(), nb::arg().none(), nb::arg());
}

std::string chosen_text(const Spec &spec) { return changed_fields(spec).dump(); }

void bind_specs(nb::module_ &module) {
  module.def("shortest_spec", [](std::string_view fields) { return chosen_text(spec_from_json(parse_json(fields))); });
  module.def("blank_spec",
             [](std::string_view kind) { return spec_to_json(kind_named_in({{"kernel", kind}}).blank).dump(); });
  module.def("kind_names", [] {
    std::vector<std::string_view> names;
    for (const Kind *kind : kinds())
      names.push_back(kind->name);
    return names;
  });
  module.def("argument_names", [] { return std::vector(argument_names().begin(), argument_names().end()); });
  nb::class_<ModelRouters>(module, "Model")
      .def_static("named", routers_of_model)
      .def_static("of_file",
                  [](const std::string &path, std::string_view like) { return routers_of_config_file(path, like); })
      .def_static("of_json", [](std::string_view config,
                                std::string_view like) { return routers_of_config(parse_json(config), like); })
      .def(
          "of_layer",
          [](const ModelRouters &self, std::optional<int> layer, bool image_rows) {
            const RouterSpec &spec = self.of_layer(layer).spec;
            return chosen_text(image_rows ? self.for_image_rows(spec) : spec);
          },
          nb::arg().none(), nb::arg())
      .def_ro("model_type", &ModelRouters::model_type)
      .def("keys", [](const ModelRouters &self) { return self.keys.dump(); })
      .def("check_settled",
           [](const ModelRouters &self, std::string_view fields) { self.check_settled(parse_json(fields)); })
      .def("routers", [](const ModelRouters &self) {
        nb::list routers;
        for (const LayerRouter &router : self.routers)
          routers.append(nb::make_tuple(router.layers, spec_to_json(router.spec).dump()));
        return routers;
      });
}

void bind_distributions(nb::module_ &module) {
  module.def("check_sampling_sizes", check_sampling_sizes);
  module.def("layer_seed", layer_seed);
  module.def("normalized",
             [](const std::vector<double> &weights, int experts) { return normalized(weights, experts); });
  nb::class_<Source>(module, "Source")
      .def_static("read", Source::read)
      .def_static("of_json", Source::of_json)
      .def("of_layers", [](const Source &self, int count, const std::vector<int> &routed) {
        nb::list all;
        for (const LayerDistribution &layer : self.of_layers(count, routed))
          all.append(nb::make_tuple(static_cast<int>(layer.mode), layer.probabilities));
        return all;
      });
  module.def("is_source_name", is_source_name);
  module.def("write_file", [](const std::string &path, std::string_view text) { write_file(path, text); });
  module.def("first_turn", [](std::int64_t seed) { return first_turn(seed); });
  module.def("deck_rows", [](int experts, int top_k) { return deck_rows({.experts = experts, .top_k = top_k}); });
  module.def("make_deck", [](std::array<int, 4> sizes, int mode, std::vector<float> shares, std::int64_t seed) {
    const RouterSpec spec = {.experts = sizes[0], .top_k = sizes[1], .groups = sizes[2], .groups_kept = sizes[3]};
    spec.validate();
    if (std::ssize(shares) != spec.experts)
      refuse(counted(shares.size(), "share"), " for ", counted(spec.experts, "expert"));
    const Deck deck = [&] {
      const nb::gil_scoped_release released;
      return make_deck(DeckShape(spec), {static_cast<SampleMode>(mode), std::move(shares)}, seed);
    }();
    return nb::make_tuple(nb::bytearray(deck.ids.data(), deck.ids.size() * sizeof(std::int32_t)), deck.shortfall);
  });
  module.def("summary_of_shortfalls", summary_of);
}

} // namespace
} // namespace moegen::python

NB_MODULE(_native, module) {
  using namespace moegen::python;
  moegen::set_interface_in_use(moegen::Interface::Python);
  // Kernels are kept for the life of the process, on purpose.
  nb::set_leak_warnings(false);
  nb::register_exception_translator(translate);
  module.attr("version") = MOEGEN_VERSION;
  module.def("allow_cpu", Kernel::allow_cpu);
  module.def("cpu_allowed", Kernel::cpu_allowed);
  bind_kernel(module);
  bind_specs(module);
  bind_distributions(module);
}

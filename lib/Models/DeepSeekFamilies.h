// What the files of DeepSeek's families share. deepseek_families() lists them all.
#pragma once

#include "Models/Families.h"

namespace moegen {

inline constexpr std::string_view kBiasedMethod = "noaux_tc";

RouterSpec deepseek_shape(const Config &config);
// In lower case, and empty if the key is null. The engines give a router its bias only if this is noaux_tc.
std::string topk_method(const Config &config, std::string_view usual);
void read_bias(RouterSpec &spec, const Config &config);
void clear_groups(RouterSpec &spec);
// For a family whose sources have different defaults, which `defaults` lists.
double stated_scale(const Config &config, std::string_view defaults);
// One router, unless n_routed_experts_per_layer says that the layers were pruned to different sizes.
ModelRouters with_pruning(const Config &config, const Layers &layers, const RouterSpec &spec);

// DeepSeekV2Families.cpp
ModelRouters deepseek_v2(const Config &config);
ModelRouters unlimited_ocr(const Config &config);
ModelRouters mistral4(const Config &config);
ModelRouters mistral_large4(const Config &config);

// DeepSeekV4Families.cpp
ModelRouters deepseek_v4(const Config &config);
ModelRouters deepseek_v41(const Config &config);

// NemotronFamilies.cpp
ModelRouters nemotron_h(const Config &config);
ModelRouters nemotron_shortcut(const Config &config);

// Dots3Vision.cpp
ModelRouters dots3_vision(const Config &config);

} // namespace moegen

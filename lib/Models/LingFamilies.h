// Ling's routers, and the families that took over its keys. sigmoid_families() lists them.
#pragma once

#include "Models/Families.h"

namespace moegen {

ModelRouters bailing_moe(const Config &config);
ModelRouters bailing_moe_v2(const Config &config);
ModelRouters bailing_omni(const Config &config);
ModelRouters bailing_hybrid(const Config &config);
ModelRouters bailing_vl(const Config &config);
ModelRouters llada2(const Config &config);
ModelRouters param2(const Config &config);
ModelRouters sarvam(const Config &config);

} // namespace moegen

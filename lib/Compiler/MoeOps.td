// Every op of the dialect.
#ifndef MOE_OPS_TD
#define MOE_OPS_TD

include "MoeInputOps.td"
include "MoeSelectionOps.td"
include "MoeOutputOps.td"
include "MoeGateOps.td"
include "MoeSortOps.td"
include "MoeActivationOps.td"

#endif

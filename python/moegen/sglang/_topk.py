"""SGLang's TopK layer."""

from typing import Any

import torch
from sglang.srt.layers.moe import topk

from moegen.sglang._select import select_experts


class TopK(topk.TopK):  # type: ignore[misc]
    """Routes with moe-gen in the standard format. The choice of format and empty_topk_output are inherited."""

    def _torch_compile_forward(self, num_tokens: int) -> None:
        # SGLang would switch to its torch code for one token. moe-gen's op can be traced as it is.
        return None

    def forward_cuda(self, hidden_states: torch.Tensor, router_logits: torch.Tensor, **options: Any) -> Any:
        # The bypassed format leaves routing to the expert kernel, and no format at all is SGLang's to refuse.
        if self.topk_config.output_format in (None, topk.TopKOutputFormat.BYPASSED):
            return super().forward_cuda(hidden_states, router_logits, **options)
        options["num_token_non_padded"], options["expert_location_dispatch_info"] = self._resolve_routing_inputs(
            options.get("num_token_non_padded"), options.get("expert_location_dispatch_info")
        )
        self.topk_config.torch_native = False
        with topk.use_symmetric_memory(topk.get_parallel().tp_group, disabled=not topk.is_allocation_symmetric()):
            output = select_experts(hidden_states, router_logits, self.topk_config, layer_id=self.layer_id, **options)
        return self._apply_waterfill(output, hidden_states.shape[0])

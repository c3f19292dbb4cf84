"""What `moegen-load` and the plugins agree on."""

VERSION = 1
# The method that the plugin adds to vLLM's workers.
VLLM_METHOD = "moegen_control"
# SGLang's endpoint takes only numbers as values, so a request travels in a key, after this prefix.
SGLANG_PREFIX = "moegen:"
# That endpoint answers only yes or no. The replies wait under this key of the scheduler's state.
SGLANG_REPLIES = "moegen_replies"

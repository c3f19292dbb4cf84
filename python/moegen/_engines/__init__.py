"""What moegen.vllm and moegen.sglang share. Nothing here imports an engine."""

"""Times moe-gen's routers beside SGLang's, vLLM's and FlashInfer's: `python3 -m bench --help`."""

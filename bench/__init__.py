"""Times moe-gen's kernels beside SGLang's, vLLM's and FlashInfer's. Each suite is a module: `python3 -m bench.sort`."""

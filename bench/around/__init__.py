"""The benchmark of the kernels around the router: the gate, the sort and the activations."""

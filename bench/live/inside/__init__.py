"""Code that runs in an engine's worker, and the files through which the benchmark talks to it.

The benchmark writes one byte into ORDER, which the worker reads before each step. At the first step after a recording,
the worker leaves what it recorded in REPLY.
"""

FOLDER_VARIABLE = "MOEGEN_BENCH_FOLDER"
ORDER, REPLY = "order", "reply.json"
REST, TIME, TRACE = b"r", b"t", b"k"

moegen_library(emulator moegen_runtime)
moegen_embed(moegen_emulator embedded_host_headers Hooks.h HostIntrinsics.h HostPipelines.h)

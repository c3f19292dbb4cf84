foreach(folder Support Tensor Cuda Kernel Check Compiler Kinds Models Cache Runtime Distributions Emulator Tuning Api)
  add_subdirectory(${folder})
endforeach()

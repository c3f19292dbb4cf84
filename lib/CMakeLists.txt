foreach(folder Support Spec Tensor Reference Compiler Cuda Runtime Emulator Tuning Api)
  add_subdirectory(${folder})
endforeach()

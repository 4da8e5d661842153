// Starts a GPU kernel on XLA's stream. It finds the driver when it runs, so it builds without CUDA.
#include <dlfcn.h>
#include <stdio.h>

static XLA_FFI_Error* launch_kernel(XLA_FFI_CallFrame* frame, Call& call, const Launch& launch, unsigned blocks) {
  typedef int Start(Size, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, void*, void**, void**);
  static Start* start = (Start*)dlsym(dlopen("libcuda.so.1", RTLD_NOW), "cuLaunchKernel");
  XLA_FFI_Stream_Get_Args stream{XLA_FFI_Stream_Get_Args_STRUCT_SIZE, nullptr, frame->ctx};
  if (XLA_FFI_Error* error = frame->api->XLA_FFI_Stream_Get(&stream)) return error;
  void* arguments[] = {&call};
  const int status = start(launch.function, blocks, 1, 1, launch.threads, 1, 1, launch.shared_bytes, stream.stream, arguments, nullptr);
  if (!status) return nullptr;
  char message[80];
  snprintf(message, sizeof message, "A kernel did not start (CUDA error %d). Use engine='xla'.", status);
  return failure(frame, message);
}

extern "C" XLA_FFI_Error* handler(XLA_FFI_CallFrame* frame) {
  if (answer_query(frame)) return nullptr;
  Call call;
  Launch launch;
  if (XLA_FFI_Error* error = read_call(frame, call, launch)) return error;
  if (!call.members) return nullptr;
  if (!launch.scratch_bytes) return launch_kernel(frame, call, launch, launch.most_blocks);

  // XLA reuses memory in the order of its stream, so the scratch can be freed straight away.
  const unsigned blocks = call.members < launch.most_blocks ? call.members : launch.most_blocks;
  XLA_FFI_DeviceMemory_Allocate_Args take{XLA_FFI_DeviceMemory_Allocate_Args_STRUCT_SIZE, nullptr,
                                          frame->ctx, size_t(blocks * launch.scratch_bytes), 16};
  if (XLA_FFI_Error* error = frame->api->XLA_FFI_DeviceMemory_Allocate(&take)) return error;
  call.scratch = (char*)take.data, call.scratch_bytes = launch.scratch_bytes;
  XLA_FFI_Error* error = launch_kernel(frame, call, launch, blocks);
  XLA_FFI_DeviceMemory_Free_Args give{XLA_FFI_DeviceMemory_Free_Args_STRUCT_SIZE, nullptr, frame->ctx, take.size, take.data};
  XLA_FFI_Error* unfreed = frame->api->XLA_FFI_DeviceMemory_Free(&give);
  return error ? error : unfreed;
}

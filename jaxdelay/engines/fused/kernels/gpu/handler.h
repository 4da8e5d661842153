// Starts a GPU kernel on XLA's stream. It finds the driver when it runs, so it builds without CUDA.
#include <dlfcn.h>
#include <stdio.h>

template <class... Arguments>
static int call_driver(const char* name, Arguments... arguments) {
  static void* driver = dlopen("libcuda.so.1", RTLD_NOW);
  return ((int (*)(Arguments...))dlsym(driver, name))(arguments...);
}

static XLA_FFI_Error* launch_kernel(XLA_FFI_CallFrame* frame, Call& call, const Launch& launch,
                                    unsigned teams) {
  XLA_FFI_Stream_Get_Args get{XLA_FFI_Stream_Get_Args_STRUCT_SIZE, nullptr, frame->ctx};
  if (XLA_FFI_Error* error = frame->api->XLA_FFI_Stream_Get(&get)) return error;
  void* arguments[] = {&call};
  int status = 0;
  // The blocks of a team wait for each other, at a counter at the start of their scratch.
  if (call.team > 1)
    status = call_driver("cuMemsetD2D32Async", call.scratch, size_t(launch.scratch_bytes), 0u,
                         size_t(1), size_t(teams), get.stream);
  if (!status)
    status = call_driver(call.team > 1 ? "cuLaunchCooperativeKernel" : "cuLaunchKernel",
                         launch.function, teams * call.team, 1u, 1u, unsigned(launch.threads), 1u,
                         1u, unsigned(launch.shared_bytes), get.stream, &arguments[0], nullptr);
  if (!status) return nullptr;
  char message[80];
  snprintf(message, sizeof message, "A kernel did not start (CUDA error %d). Use engine='xla'.",
           status);
  return failure(frame, message);
}

extern "C" XLA_FFI_Error* handler(XLA_FFI_CallFrame* frame) {
  if (answer_query(frame)) return nullptr;
  Call call;
  Launch launch;
  if (XLA_FFI_Error* error = read_call(frame, call, launch)) return error;
  if (!call.members) return nullptr;
  const Size share = launch.most_blocks / call.members;
  call.team = share < launch.team ? share : launch.team;
  if (call.team < launch.least_team) call.team = 1;
  if (!launch.scratch_bytes) return launch_kernel(frame, call, launch, launch.most_blocks);

  // XLA reuses memory in the order of its stream, so the scratch can be freed straight away.
  const unsigned teams = share > 0 ? call.members : launch.most_blocks;
  XLA_FFI_DeviceMemory_Allocate_Args take{XLA_FFI_DeviceMemory_Allocate_Args_STRUCT_SIZE, nullptr,
                                          frame->ctx, size_t(teams * launch.scratch_bytes), 16};
  if (XLA_FFI_Error* error = frame->api->XLA_FFI_DeviceMemory_Allocate(&take)) return error;
  call.scratch = (char*)take.data, call.scratch_bytes = launch.scratch_bytes;
  XLA_FFI_Error* error = launch_kernel(frame, call, launch, teams);
  XLA_FFI_DeviceMemory_Free_Args give{XLA_FFI_DeviceMemory_Free_Args_STRUCT_SIZE, nullptr,
                                      frame->ctx, take.size, take.data};
  XLA_FFI_Error* unfreed = frame->api->XLA_FFI_DeviceMemory_Free(&give);
  return error ? error : unfreed;
}

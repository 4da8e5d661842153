// Starts a GPU kernel on XLA's stream. It finds the driver when it runs, so it builds without CUDA.

template <class... Arguments>
static int call_driver(const char* name, Arguments... arguments) {
  static void* driver = dlopen("libcuda.so.1", RTLD_NOW);
  return ((int (*)(Arguments...))dlsym(driver, name))(arguments...);
}

template <class Visit>
static void each_device(Visit visit) {
  int count = 0, device;
  call_driver("cuDeviceGetCount", &count);
  FOR(index, count)
    if (!call_driver("cuDeviceGet", &device, index)) visit(device);
}

// The file holds machine code, or else PTX that ends in a zero.
static const char* load(Kernel& kernel, const char* path) {
  FILE* file = fopen(path, "rb");
  if (!file) return "its file is gone";
  fseek(file, 0, SEEK_END);
  const size_t bytes = ftell(file);
  rewind(file);
  char* code = (char*)calloc(bytes + 1, 1);
  const bool is_read = code && fread(code, 1, bytes, file) == bytes;
  fclose(file);
  int status = is_read ? call_driver("cuLibraryLoadData", &kernel.library, code, nullptr, nullptr,
                                     0u, nullptr, nullptr, 0u)
                       : -1;
  free(code);
  if (!status) {
    constexpr int MAX_DYNAMIC_SHARED_SIZE_BYTES = 8;
    status = call_driver("cuLibraryGetKernel", &kernel.function, kernel.library, "run");
    each_device([&](int device) {
      if (!status)
        status = call_driver("cuKernelSetAttribute", MAX_DYNAMIC_SHARED_SIZE_BYTES,
                             int(kernel.shared_bytes), kernel.function, device);
    });
    if (!status) return nullptr;
    call_driver("cuLibraryUnload", kernel.library);
  }
  kernel.function = nullptr;
  const char* reason;
  return call_driver("cuGetErrorName", status, &reason) ? "its file cannot be read" : reason;
}

// A kernel runs after its handler has returned, so every GPU in use first finishes its work.
static void unload(void* library) {
  each_device([](int device) {
    unsigned flags;
    int is_active = 0;
    void* context;
    call_driver("cuDevicePrimaryCtxGetState", device, &flags, &is_active);
    if (!is_active || call_driver("cuDevicePrimaryCtxRetain", &context, device)) return;
    call_driver("cuCtxPushCurrent_v2", context);
    call_driver("cuCtxSynchronize");
    call_driver("cuCtxPopCurrent_v2", &context);
    call_driver("cuDevicePrimaryCtxRelease_v2", device);
  });
  call_driver("cuLibraryUnload", library);
}

static XLA_FFI_Error* launch_kernel(XLA_FFI_CallFrame* frame, Call& call, const Launch& launch,
                                    unsigned teams) {
  const KernelInUse kernel(launch.function);
  if (!kernel.function) return failure(frame, kernel.error);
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
                         kernel.function, teams * call.team, 1u, 1u, unsigned(launch.threads), 1u,
                         1u, unsigned(launch.shared_bytes), get.stream, &arguments[0], nullptr);
  if (!status) return nullptr;
  char message[80];
  snprintf(message, sizeof message, "A kernel did not start (CUDA error %d). Use engine='xla'.",
           status);
  return failure(frame, message);
}

EXPORTED XLA_FFI_Error* handler(XLA_FFI_CallFrame* frame) {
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

// Reads a call from XLA's frame. The C interface compiles forty times faster than the C++ one.
#include <string.h>

#include "xla/ffi/api/c_api.h"

static XLA_FFI_Error* failure(XLA_FFI_CallFrame* frame, const char* message) {
  XLA_FFI_Error_Create_Args args{XLA_FFI_Error_Create_Args_STRUCT_SIZE, nullptr, message,
                                 XLA_FFI_Error_Code_INTERNAL};
  return frame->api->XLA_FFI_Error_Create(&args);
}

// XLA first calls a handler only to ask for its version.
static bool answer_query(XLA_FFI_CallFrame* frame) {
  auto* extension = frame->extension_start;
  if (!extension || extension->type != XLA_FFI_Extension_Metadata) return false;
  XLA_FFI_Metadata* metadata = ((XLA_FFI_Metadata_Extension*)extension)->metadata;
  metadata->api_version = {XLA_FFI_Api_Version_STRUCT_SIZE, nullptr, XLA_FFI_API_MAJOR,
                           XLA_FFI_API_MINOR};
  metadata->traits = 0;
  return true;
}

static Size element_bytes(XLA_FFI_DataType type) {
  switch (type) {
    case XLA_FFI_DataType_PRED:
    case XLA_FFI_DataType_S8:
    case XLA_FFI_DataType_U8:
      return 1;
    case XLA_FFI_DataType_S16:
    case XLA_FFI_DataType_U16:
      return 2;
    case XLA_FFI_DataType_F64:
    case XLA_FFI_DataType_S64:
    case XLA_FFI_DataType_U64:
      return 8;
    default:
      return 4;
  }
}

// The one attribute holds two Launches, the rank of the first buffer without a batch, and the
// sizes.
static XLA_FFI_Error* read_call(XLA_FFI_CallFrame* frame, Call& call, Launch& launch) {
  const XLA_FFI_Array* settings = (XLA_FFI_Array*)frame->attrs.attrs[0];
  const Launch* launches = (Launch*)settings->data;
  const Size* values = (Size*)(launches + 2);
  memcpy(call.sizes, values + 1, (settings->size - 1) * sizeof(Size) - 2 * sizeof launch);

  const int arguments = frame->args.size, count = call.buffers = arguments + frame->rets.size;
  const auto buffer = [&](int index) {
    void* pointer =
        index < arguments ? frame->args.args[index] : frame->rets.rets[index - arguments];
    return (XLA_FFI_Buffer*)pointer;
  };
  call.batch_axes = buffer(0)->rank - values[0];
  if (count > MOST_BUFFERS || call.batch_axes > MOST_BATCH_AXES)
    return failure(frame, "Too many monitors, inputs or nested vmaps. Use engine='xla'.");
  call.members = 1;
  FOR(axis, call.batch_axes) call.members *= call.batch[axis] = buffer(arguments)->dims[axis];
  launch = launches[call.members > launches[0].most_members];
  FOR(index, count) {
    const XLA_FFI_Buffer* one = buffer(index);
    call.data[index] = (char*)one->data;
    call.member_bytes[index] = element_bytes(one->dtype);
    call.varies[index] = 0;
    FOR(axis, one->rank) {
      if (axis < call.batch_axes)
        call.varies[index] |= (one->dims[axis] > 1) << axis;
      else
        call.member_bytes[index] *= one->dims[axis];
    }
  }
  return nullptr;
}

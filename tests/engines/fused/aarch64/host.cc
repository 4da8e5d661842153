// Stands in for a kernel: puts the call into a file, runs GUEST on it, and takes what has changed.
#include <spawn.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "common/call.h"

EXPORTED bool run(const Call& call, int member) {
  if (member) return true;  // The guest runs all members at once.
  Call sent = call;
  Size bytes[MOST_BUFFERS];
  Arena layout{nullptr};
  layout.take<Call>(1);
  FOR(index, call.buffers) {
    bytes[index] = call.member_bytes[index];
    FOR(axis, call.batch_axes)
      if (call.varies[index] >> axis & 1) bytes[index] *= call.batch[axis];
    sent.data[index] = layout.take<char>(bytes[index]);
  }

  char path[] = GUEST "-call-XXXXXX";
  const int file = mkstemp(path);
  if (file < 0 || ftruncate(file, layout.used)) abort();
  char* memory = (char*)mmap(nullptr, layout.used, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
  memcpy(memory, &sent, sizeof sent);
  FOR(index, call.buffers) memcpy(memory + Size(sent.data[index]), call.data[index], bytes[index]);

  const char* command[] = {"qemu-aarch64", "-cpu", "neoverse-n1", GUEST, path, nullptr};
  pid_t child;
  int status = 1;
  if (!posix_spawnp(&child, command[0], nullptr, nullptr, (char**)command, environ))
    waitpid(child, &status, 0);

  FOR(index, call.buffers) {
    const char* result = memory + Size(sent.data[index]);
    if (memcmp(call.data[index], result, bytes[index]))
      memcpy(call.data[index], result, bytes[index]);
  }
  munmap(memory, layout.used), close(file), unlink(path);
  return !status;
}

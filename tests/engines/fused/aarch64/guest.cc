// Runs every member of the call in the file that is named. Its pointers are offsets into the file.
#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#ifndef __aarch64__
#error "This is meant for Arm."
#endif

int main(int, char** arguments) {
  const int file = open(arguments[1], O_RDWR);
  char* memory =
      (char*)mmap(nullptr, lseek(file, 0, SEEK_END), PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
  Call call = *(Call*)memory;
  FOR(index, call.buffers) call.data[index] = memory + Size(call.data[index]);
  FOR(member, call.members)
    if (!run(call, member)) return 1;
}

// What the threads of a block share. The groups lie one after another in its arrays, from the
// places in PARKED_STARTS and STAGED_STARTS. The last entry of each is the size of all.

constexpr int PARKED_SIZE = PARKED_STARTS[GROUPS], STAGED_SIZE = STAGED_STARTS[GROUPS];
constexpr int STAGE_SIZE = WINDOW * STAGED_SIZE;

struct Workspace {
  Lines lines;
  TeamLines team_lines;
  real* matrix;
  Value* said;         // [parity][row], with rows of zeros; turns overlap by one exchange
  Value* owed;         // [row][lane], as in Lines
  real* parked;        // for each group [slot][node], and then its shared parameters
  real* staged;        // [buffer][turn][group][slot][node]; one buffer borrows the tiles' memory
  int* plans;          // [buffer][turn][column]
  real** buffers;      // the present member's part of each
  real* rings[LINES];  // of the lines with an edge program

  INLINE Workspace(Arena& tables, Arena& device, Arena& fast, Arena& shared)
      : lines(tables, device, fast, shared),
        team_lines(device),
        matrix(tables.take<real>(MATRIX_COLUMNS * ROWS)),
        said(fast.take<Value>(2 * SAID_PITCH)),
        owed(fast.take<Value>((TAPS - 1) * ROWS * LANES)),
        parked(fast.take<real>(PARKED_SIZE)),
        staged(STAGE_BUFFERS == 2 ? shared.take<real>(2 * STAGE_SIZE)
               : STAGE_IS_SHARED  ? (real*)lines.tiles
                                  : device.take<real>(STAGE_SIZE)),
        plans(shared.take<int>(STAGE_BUFFERS * WINDOW * SCHEDULE_COLUMNS)),
        buffers(shared.take<real*>(BUFFER_COUNT)) {
    each_line([&](auto l) {
      if constexpr (decltype(l)::HAS_PROGRAM)
        rings[l.INDEX] = ProgramLine<decltype(l)>::take_ring(device, nullptr);
    });
  }

  template <class T = real>
  INLINE T* buffer(int index) const {
    T* pointer = (T*)buffers[index];
    __builtin_assume(__isGlobal(pointer));
    return pointer;
  }

  template <class L>
  INLINE ProgramLine<L> program_line(L) const {
    return {rings[L::INDEX], nullptr};
  }

  template <class G>
  INLINE real* parked_of(G g) const {
    constexpr int START = PARKED_STARTS[G::INDEX];
    return parked + (G::MEMBERS == 1 ? START : PARKED_STARTS[g.number()]);
  }

  template <class G>
  INLINE real* staged_of(G g, int buffer) const {
    constexpr int START = STAGED_STARTS[G::INDEX];
    return staged + (buffer * STAGE_SIZE + (G::MEMBERS == 1 ? START : STAGED_STARTS[g.number()]));
  }
};

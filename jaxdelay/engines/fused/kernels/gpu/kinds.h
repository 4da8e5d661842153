// Groups with the same turn and the same lines are of one kind, and run the same code, which
// compiles once and stays in the instruction cache. G is the first of them. A value of this type is
// one member, and looks up what differs between members. With a single one, that is all constant.
template <class G, int FirstEntry, int Members, int MostNodes, int FirstPort>
struct Kind : G {
  static constexpr int MEMBERS = Members, MOST_NODES = MostNodes, FIRST_PORT = FirstPort;
  int member = 0;

  static INLINE Kind at(int member) {
    Kind one;
    return one.member = member, one;
  }

  INLINE int entry(int field, int of_first) const {
    return Members == 1 ? of_first : MEMBER_TABLE[FirstEntry + member][field];
  }
  INLINE int number() const { return entry(0, G::INDEX); }
  INLINE int size() const { return entry(1, G::nodes()); }
  INLINE int past() const { return entry(2, G::recalled()); }
  INLINE int buffer(int own) const { return entry(3, G::BUFFERS) + own; }
  INLINE int column() const { return entry(4, G::COLUMN); }

  // A port's number among those of all groups.
  template <class Port>
  INLINE int number(Port) const {
    return entry(5, FirstPort) + Port::PLACE;
  }
  template <class Port>
  INLINE int first_row(Port port) const {
    return Members == 1 ? Port::first() : FIRST_ROWS[number(port)];
  }
};

// Calls `visit` with every member of a kind.
template <class K, class Visit>
INLINE void each_member(K, Visit visit) {
  ROLLED FOR(member, K::MEMBERS)
    visit(K::at(member));
}

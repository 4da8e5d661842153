// The functions that printed code calls. The common float32 ones are polynomials without branches,
// which a compiler can vectorise, and which give the same bits whether or not it does.

#ifdef __CUDACC__
#define LIBM(name) ::name
#define TABLE __device__ const
#else
#define LIBM(name) __builtin_##name
#define TABLE static const
#endif

// Every compiler allows this use of a union, whereas GCC has __builtin_bit_cast only from 11 on.
template <class To, class From>
INLINE To SameBits(From x) {
  const union {
    From from;
    To to;
  } both{x};
  return both.to;
}
INLINE float from_bits(unsigned u) { return SameBits<float>(u); }
INLINE unsigned to_bits(float x) { return SameBits<unsigned>(x); }
#define INFINITE from_bits(0x7f800000)
#define NOT_A_NUMBER from_bits(0x7fc00000)

#define DOUBLE(Name, name) \
  INLINE double Name(double x) { return LIBM(name)(x); }
#define SINGLE(Name, name) \
  INLINE float Name(float x) { return LIBM(name##f)(x); }
#define BOTH(Name, name) DOUBLE(Name, name) SINGLE(Name, name)
// clang-format off
BOTH(Abs, fabs) BOTH(Ceil, ceil) BOTH(Floor, floor) BOTH(Rint, rint) BOTH(Round, round)
BOTH(Sqrt, sqrt) BOTH(Cbrt, cbrt) BOTH(Exp2, exp2)
BOTH(Tan, tan) BOTH(Asin, asin) BOTH(Acos, acos) BOTH(Atan, atan)
BOTH(Sinh, sinh) BOTH(Cosh, cosh) BOTH(Asinh, asinh) BOTH(Acosh, acosh) BOTH(Atanh, atanh)
DOUBLE(Sin, sin) DOUBLE(Cos, cos) DOUBLE(Tanh, tanh) DOUBLE(Erf, erf) DOUBLE(Erfc, erfc)
DOUBLE(Log, log) DOUBLE(Log1p, log1p);
// clang-format on
INLINE double Pow(double x, double y) { return LIBM(pow)(x, y); }
INLINE double Atan2(double y, double x) { return LIBM(atan2)(y, x); }
INLINE float Atan2(float y, float x) { return LIBM(atan2f)(y, x); }
INLINE double Rem(double x, double y) { return LIBM(fmod)(x, y); }
INLINE float Rem(float x, float y) { return LIBM(fmodf)(x, y); }
INLINE double Fma(double a, double b, double c) { return LIBM(fma)(a, b, c); }
INLINE float Fma(float a, float b, float c) { return LIBM(fmaf)(a, b, c); }

// `condition ? yes : no`. GCC joins related choices into branches, which it then cannot vectorise.
template <class T>
INLINE T Blend(bool condition, T yes, T no) {
#ifdef __CUDACC__
  return condition ? yes : no;
#else
  if constexpr (sizeof(T) == sizeof(int)) {
    const int mask = -int(condition);
    return SameBits<T>(SameBits<int>(yes) & mask | SameBits<int>(no) & ~mask);
  } else {
    const Size mask = -Size(condition);
    return SameBits<T>(SameBits<Size>(yes) & mask | SameBits<Size>(no) & ~mask);
  }
#endif
}

// Whole numbers behave as in XLA, also where C++ leaves the result undefined: they wrap, dividing
// never traps, a long shift drops every bit, and a float that does not fit saturates.
#define BITS(T) (8 * sizeof(T))
INLINE unsigned Unsigned(int x) { return x; }
INLINE unsigned Unsigned(unsigned x) { return x; }
INLINE unsigned long long Unsigned(long long x) { return x; }
INLINE int Signed(unsigned x) { return x; }
INLINE long long Signed(unsigned long long x) { return x; }

INLINE bool Not(bool x) { return !x; }
template <class T>
INLINE T Not(T x) {
  return ~x;
}
template <class T>
INLINE T Abs(T x) {
  return x < 0 ? -Unsigned(x) : x;
}
template <class T>
INLINE bool negates(T y) {
  return (y < 0) & (y == T(-1));
}
template <class T>
INLINE T Quotient(T x, T y) {
  return !y ? T(-1) : negates(y) ? T(-Unsigned(x)) : x / y;
}
template <class T>
INLINE T Rem(T x, T y) {
  return !y ? x : negates(y) ? 0 : x % y;
}
template <class T>
INLINE T ShiftLeft(T x, T by) {
  return Unsigned(by) < BITS(T) ? Unsigned(x) << by : 0;
}
template <class T>
INLINE T ShiftRightLogical(T x, T by) {
  return Unsigned(by) < BITS(T) ? Unsigned(x) >> by : 0;
}
template <class T>
INLINE T ShiftRightArithmetic(T x, T by) {
  return Signed(Unsigned(x)) >> (Unsigned(by) < BITS(T) ? by : BITS(T) - 1);
}
template <class Whole, class Real>
INLINE Whole Saturated(Real x) {
  constexpr bool IS_SIGNED = Whole(-1) < 0;
  constexpr Whole MOST = ~0ull >> (64 - BITS(Whole) + IS_SIGNED), LEAST = ~MOST;
  constexpr Real BEYOND = 2 * Real(MOST / 2 + 1);
  const Whole inside = (x > Real(LEAST)) & (x < BEYOND) ? x : 0;
  return x >= BEYOND ? MOST : x <= Real(LEAST) ? LEAST : inside;
}

// The order in which XLA sorts and searches, where NaN lies beyond infinity.
template <class T>
INLINE T Rank(T x) {
  return x;
}
template <class Whole>
INLINE Whole rank_of_bits(Whole bits) {
  return bits < 0 ? bits ^ Unsigned(Whole(-1)) >> 1 : bits;
}
INLINE int Rank(float x) { return rank_of_bits(SameBits<int>(x)); }
INLINE long long Rank(double x) { return rank_of_bits(SameBits<long long>(x)); }

template <class T>
INLINE T Max(T a, T b) {
  return (a > b) | (a != a) ? a : b;
}
template <class T>
INLINE T Min(T a, T b) {
  return (a < b) | (a != a) ? a : b;
}
// With a constant, the choices above would become branches.
INLINE float Max(float a, float b) { return Blend((a > b) | (a != a), a, b); }
INLINE float Min(float a, float b) { return Blend((a < b) | (a != a), a, b); }
INLINE double Max(double a, double b) { return Blend((a > b) | (a != a), a, b); }
INLINE double Min(double a, double b) { return Blend((a < b) | (a != a), a, b); }
template <class T>
INLINE T Sign(T x) {
  return x > 0 ? T(1) : x < 0 ? T(-1) : x;
}
template <class T>
INLINE T Rsqrt(T x) {
  return 1 / Sqrt(x);
}

template <class T, class First, class... Rest>
INLINE T polynomial(T x, First first, Rest... rest) {
  if constexpr (sizeof...(rest) == 0)
    return first;
  else
    return Fma(x, polynomial(x, rest...), T(first));
}

// Adding this rounds a float to a whole number, which then stands in the lowest bits.
constexpr float ROUNDER = 12582912.f;

// sin(x + quarters * pi / 2). Beyond |x| = 6e6, where floats lie half a radian apart, it is only
// bounded.
INLINE float wave(float x, unsigned quarters) {
  const float shifted = Fma(x, 0.636619772f, ROUNDER), k = shifted - ROUNDER;
  float r = Fma(k, 1.71512451e-15f, Fma(k, 4.37113883e-8f, Fma(k, -1.57079637f, x)));
  r = Abs(r) > 1.5f ? 1.5f : r;
  const float q = r * r;
  const float sine = Fma(r * q, polynomial(q, -1 / 6.f, 1 / 120.f, -1 / 5040.f, 1 / 362880.f), r);
  const float cosine = polynomial(q, 1, -.5f, 1 / 24.f, -1 / 720.f, 1 / 40320.f, -1 / 3628800.f);
  quarters += to_bits(shifted);
  return from_bits(to_bits(quarters & 1 ? cosine : sine) ^ (quarters & 2) << 30);
}
INLINE float Sin(float x) { return wave(x, 0); }
INLINE float Cos(float x) { return wave(x, 1); }

#ifdef __CUDACC__
// clang-format off
BOTH(Exp, exp) BOTH(Expm1, expm1) SINGLE(Log, log) SINGLE(Log1p, log1p) SINGLE(Tanh, tanh)
SINGLE(Erf, erf) SINGLE(Erfc, erfc);
// clang-format on
INLINE float Pow(float x, float y) { return powf(x, y); }
#else
// exp(r) - 1, for |r| up to log(2) / 2.
INLINE float small_expm1(float r) {
  const float rest = polynomial(r, .5f, 1 / 6.f, 1 / 24.f, 1 / 120.f, 1 / 720.f, 1 / 5040.f);
  return Fma(r * r, rest, r);
}

INLINE float Exp(float x) {
  const float shifted = Fma(x, 1.44269504f, ROUNDER), k = shifted - ROUNDER;
  const float near_one = 1 + small_expm1(Fma(k, 1.90465430e-9f, Fma(k, -0.693147182f, x)));
  // 2^k in two factors, since k can be 128.
  const int whole = to_bits(shifted) - to_bits(ROUNDER), half = whole >> 1;
  float result = near_one * from_bits(unsigned(half + 127) << 23);
  result *= from_bits(unsigned(whole - half + 127) << 23);
  result = x < -104 ? 0 : result;
  return x > 89 ? INFINITE : result;
}

INLINE float Expm1(float x) {
  const float near = small_expm1(x), far = Exp(x) - 1;
  return Abs(x) < 0.35f ? near : far;
}

// The same in float64, where synapses would otherwise spend most of their time in libm.
INLINE double small_expm1(double r) {
  const double q = r * r;
  const double even =
      polynomial(q, .5, 1 / 24., 1 / 720., 1 / 40320., 1 / 3628800., 1 / 479001600.);
  const double odd =
      polynomial(q, 1 / 6., 1 / 120., 1 / 5040., 1 / 362880., 1 / 39916800., 1 / 6227020800.);
  return Fma(q, Fma(r, odd, even), r);
}

INLINE double Exp(double x) {
  typedef unsigned long long Bits;
  constexpr double ROUNDER = 0x1.8p52, LOG_2 = 0.6931471805599453, REST = 2.3190468138462996e-17;
  const double shifted = Fma(x, 1.4426950408889634, ROUNDER), k = shifted - ROUNDER;
  const double near_one = 1 + small_expm1(Fma(k, -REST, Fma(k, -LOG_2, x)));
  const Bits both = SameBits<Bits>(shifted) - SameBits<Bits>(ROUNDER) + 2 * 1023, half = both >> 1;
  const double result =
      near_one * SameBits<double>(half << 52) * SameBits<double>(both - half << 52);
  return Blend<double>(x > 710, INFINITE, Blend(x < -746, 0.0, result));
}

INLINE double Expm1(double x) { return Blend(Abs(x) < 0.35, small_expm1(x), Exp(x) - 1); }

// As in XLA on a CPU, subnormal numbers count as zero.
INLINE float Log(float x) {
  const int exponent = int(to_bits(x) - to_bits(0.707106781f)) >> 23;
  const float near_one = from_bits(to_bits(x) - (unsigned(exponent) << 23));
  const float s = (near_one - 1) / (near_one + 1), q = s * s;
  const float series = Fma(s * q, polynomial(q, 2 / 3.f, 2 / 5.f, 2 / 7.f, 2 / 9.f), 2 * s);
  float result = Fma(float(exponent), 0.693147182f, series);
  result = x < INFINITE ? result : x;
  result = x < 1.17549435e-38f ? -INFINITE : result;
  return x < 0 ? NOT_A_NUMBER : result;
}

INLINE float Log1p(float x) {
  const float u = 1 + x, corrected = Log(u) * (x / (u - 1));
  return (u == 1) | (u == INFINITE) ? x : corrected;
}

INLINE float Tanh(float x) {
  const float e = Expm1(2 * Min(Abs(x), 10.f));
  return __builtin_copysignf(e / (e + 2), x);
}

// The coefficients here and in Erf are least-squares fits. Beyond 10.1 the result underflows.
INLINE float Erfc(float x) {
  const float size = Min(Abs(x), 10.1f), square = size * size, t = 2 / (2 + size);
  const float fitted =
      polynomial(t - .5f, 0.510791356f, 0.687160942f, 0.558943407f, 0.145742425f, -0.172037034f,
                 -0.102935417f, 0.0975543798f, 0.0461808958f, -0.0684438918f, 0.0132263082f);
  // The last factor makes up for the rounding of the square.
  const float rough = Exp(-square) * (t * fitted);
  const float tail = Fma(rough, Fma(-size, size, square), rough);
  return Blend(x < 0, 2 - tail, tail);
}

INLINE float Erf(float x) {
  const float near = x * polynomial(x * x, 1.12837917f, -0.376126288f, 0.112836121f, -0.0268547951f,
                                    0.00519002684f, -0.000802410613f, 7.89734314e-05f);
  return Blend(Abs(x) < 1, near, __builtin_copysignf(1 - Erfc(Abs(x)), x));
}

INLINE float Pow(float x, float y) {
  const float size = (x == -1) & (y == y) ? 1 : Exp(y * Log(Abs(x)));
  const float fractional = x == -INFINITE ? size : NOT_A_NUMBER;
  float negative = Floor(y / 2) == y / 2 ? size : -size;
  negative = Floor(y) == y ? negative : fractional;
  const float result = x < 0 ? negative : size;
  return (y == 0) | (x == 1) ? 1 : result;
}
#endif

template <class T, class Whole>
INLINE T Pow(T x, Whole y) {
  return Pow(x, T(y));
}
template <class T>
INLINE T Logistic(T x) {
  return 1 / (1 + Exp(-x));
}

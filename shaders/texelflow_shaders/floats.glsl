// The bits of floats. GLSL leaves NaN to the driver, so it is tested for and made through its bits.

#define NAN vec4(intBitsToFloat(0x7fc00000 | runtime_zero))
#define INFINITY vec4(intBitsToFloat(0x7f800000 | runtime_zero))
// Firefox reads a literal this small as 0.
#define SMALLEST_NORMAL intBitsToFloat(0x00800000 | runtime_zero)
const int SIGN_BIT = -2147483647 - 1;
const float PI = 3.14159265359;

ivec4 magnitude_bits(vec4 x) { return floatBitsToInt(x) & 0x7fffffff; }
ivec4 mantissa_of(vec4 x) { return floatBitsToInt(x) & 0x7fffff | 0x800000; }
bvec4 is_nan(vec4 x) { return greaterThan(magnitude_bits(x), ivec4(0x7f800000)); }
bvec4 is_infinite(vec4 x) { return equal(magnitude_bits(x), ivec4(0x7f800000)); }
bvec4 is_finite(vec4 x) { return lessThan(magnitude_bits(x), ivec4(0x7f800000)); }
bvec4 has_sign_bit(vec4 x) { return lessThan(floatBitsToInt(x), ivec4(0)); }
bvec4 unordered(vec4 a, vec4 b) {
    return greaterThan(max(magnitude_bits(a), magnitude_bits(b)), ivec4(0x7f800000));
}

bvec4 below(vec4 x, float limit) { return lessThan(x, vec4(limit)); }
bvec4 above(vec4 x, float limit) { return greaterThan(x, vec4(limit)); }
bvec4 is_zero(vec4 x) { return equal(x, vec4(0)); }

// y, or NaN where x is.
vec4 keep_nan(vec4 x, vec4 y) { return select(is_nan(x), x, y); }

// y, negated where x has its sign bit set: what makes an odd function from its right half.
// With AVX-512, LLVM 15 may compile it wrongly where y comes straight from `abs`.
vec4 signed_as(vec4 x, vec4 y) {
    return intBitsToFloat(floatBitsToInt(y) ^ (floatBitsToInt(x) & SIGN_BIT));
}

// The first 12 of the 24 bits, so that products of two such numbers are exact.
vec4 upper_half(vec4 x) { return intBitsToFloat(floatBitsToInt(x) & ~0xfff); }

// 2^n for n in [-126, 127].
vec4 two_to(ivec4 n) { return intBitsToFloat((n + 127) << 23); }

// x * 2^n for n in [-252, 254].
vec4 times_two_to(vec4 x, ivec4 n) { return opaque(x * two_to(n >> 1)) * two_to(n - (n >> 1)); }

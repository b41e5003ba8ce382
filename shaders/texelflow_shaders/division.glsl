// Division and remainders. A GPU's a / b is a * (1 / b), where 1 / b may be 2.5 ULP off and is 0
// past 2^126. So `/` gives only an estimate, and the exact remainder of that mends it.

// n / d * 2^26 for two mantissas, correctly rounded.
vec4 mantissa_ratio(ivec4 n, ivec4 d) {
    vec4 reciprocal = 1.0 / vec4(d);
    // Within 33 of n / d * 2^25, so the remainder fits an int, although both of its terms wrap round.
    ivec4 estimate = ivec4(vec4(n) * 33554432.0 * reciprocal), rest = (n << 25) - estimate * d;
    ivec4 missed = ivec4(roundEven(vec4(rest) * reciprocal));
    // The last bit says on which side the true ratio lies, and the conversion rounds by that.
    return vec4(2 * (estimate + missed) + sign(rest - missed * d));
}

// Divides the mantissas, and then applies the exponents, as factors that may be 0 or infinite.
vec4 op_real_div(vec4 a, vec4 b) {
    ivec4 ratio = floatBitsToInt(mantissa_ratio(mantissa_of(a), mantissa_of(b)));
    ivec4 sign_bit = (floatBitsToInt(a) ^ floatBitsToInt(b)) & SIGN_BIT;
    vec4 half_ratio = intBitsToFloat(ratio - (27 << 23) | sign_bit);
    // 2^i and 2^(1 - j), for exponents i and j. Larger first, so only the result can overflow.
    ivec4 up = floatBitsToInt(a) & 0x7f800000, down = ~floatBitsToInt(b) & 0x7f800000;
    vec4 q = opaque(half_ratio * intBitsToFloat(max(up, down))) * intBitsToFloat(min(up, down));
    return select(unordered(a, b), NAN, q);
}

vec4 op_reciprocal(vec4 x) { return op_real_div(vec4(1), x); }

// a / b and a % b, rounded down. Signed division is undefined for negative numbers, and can trap.
ivec4 floored_division(ivec4 a, ivec4 b, out ivec4 remainder) {
    bvec4 by_zero = equal(b, ivec4(0)), negative = lessThan(a ^ b, ivec4(0));
    ivec4 q = ivec4(uvec4(op_abs(a)) / max(uvec4(op_abs(b)), 1u));
    q = select(negative, -q, q);
    q -= ivec4(both(negative, notEqual(q * b, a)));
    remainder = select(by_zero, ivec4(0), a - q * b);
    return select(by_zero, ivec4(0), q);
}

ivec4 op_floor_div(vec4 a, vec4 b) {
    // A negative quotient that underflows to zero still has the floor -1.
    bvec4 negative = both(notEqual(has_sign_bit(a), has_sign_bit(b)), not(is_zero(a)));
    bvec4 small = both(lessThan(abs(a), abs(b)), both(is_finite(a), is_finite(b)));
    return select(both(negative, small), ivec4(-1), to_int32(op_floor(op_real_div(a, b))));
}
ivec4 op_floor_div(ivec4 a, ivec4 b) {
    ivec4 remainder;
    return floored_division(a, b, remainder);
}

// |a| % |b| exactly for |a| >= |b|, by long division of the mantissas, eight bits at a step. Where
// `opposed`, what that lacks to |b|: taken here, since the remainder itself may underflow.
vec4 exact_remainder(vec4 a, vec4 b, bvec4 opposed) {
    ivec4 exponent = magnitude_bits(b) >> 23, gap = max((magnitude_bits(a) >> 23) - exponent, 0);
    uvec4 divisor = uvec4(mantissa_of(b));
    uvec4 rest = uvec4(mantissa_of(a)) % divisor;
    while (any(bvec4(gap * ivec4(live_lanes(0, 4))))) {
        rest = (rest << uvec4(min(gap, 8))) % divisor;
        gap = max(gap - 8, 0);
    }
    vec4 units = select(both(opposed, bvec4(rest)), vec4(divisor - rest), vec4(rest));
    return times_two_to(units, exponent - 150);
}

vec4 op_mod(vec4 a, vec4 b) {
    bvec4 opposed = both(not(is_zero(a)), notEqual(has_sign_bit(a), has_sign_bit(b)));
    bvec4 undefined = either(not(is_finite(a)), either(is_nan(b), is_zero(b)));
    vec4 undivided = abs(select(opposed, a + b, a));
    vec4 size = select(lessThan(abs(a), abs(b)), undivided, exact_remainder(a, b, opposed));
    return select(undefined, NAN, signed_as(b, size));
}
ivec4 op_mod(ivec4 a, ivec4 b) {
    ivec4 remainder;
    floored_division(a, b, remainder);
    return remainder;
}

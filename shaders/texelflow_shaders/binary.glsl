vec4 op_add(vec4 a, vec4 b) { return a + b; }
ivec4 op_add(ivec4 a, ivec4 b) { return a + b; }

vec4 op_sub(vec4 a, vec4 b) { return a - b; }
ivec4 op_sub(ivec4 a, ivec4 b) { return a - b; }

vec4 op_multiply(vec4 a, vec4 b) { return a * b; }
ivec4 op_multiply(ivec4 a, ivec4 b) { return a * b; }

vec4 op_squared_difference(vec4 a, vec4 b) { return op_square(a - b); }
ivec4 op_squared_difference(ivec4 a, ivec4 b) { return op_square(a - b); }

vec4 op_real_div(vec4 a, vec4 b) {
    vec4 q = a / b;
    // GPUs multiply by a reciprocal, which can leave a whole quotient just short. The test is exact
    // for the numbers that it accepts: a 12-bit quotient times the halves of b. It accepts no tiny b,
    // since a remainder that underflows would pass for none.
    vec4 whole = roundEven(q), head = upper_half(b);
    bvec4 exact = equal(opaque(a - whole * head), whole * opaque(b - head));
    return select(both(exact, both(below(abs(whole), 4096.0), above(abs(b), 1e-30))), whole, q);
}

// a / b and a % b, rounded down. Signed division is undefined for negative numbers, and can trap.
ivec4 floored_division(ivec4 a, ivec4 b, out ivec4 remainder) {
    bvec4 by_zero = equal(b, ivec4(0)), negative = lessThan(a ^ b, ivec4(0));
    ivec4 q = ivec4(uvec4(abs(a)) / max(uvec4(abs(b)), 1u));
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
    uvec4 divisor = floatBitsToUint(b) & 0x7fffffu | 0x800000u;
    uvec4 rest = (floatBitsToUint(a) & 0x7fffffu | 0x800000u) % divisor;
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
    vec4 divided = signed_as(b, exact_remainder(a, b, opposed));
    vec4 rest = select(lessThan(abs(a), abs(b)), select(opposed, a + b, a), divided);
    return select(undefined, NAN, rest);
}
ivec4 op_mod(ivec4 a, ivec4 b) {
    ivec4 remainder;
    floored_division(a, b, remainder);
    return remainder;
}

vec4 op_pow(vec4 a, vec4 b) {
    vec4 base = abs(a);
    bvec4 extreme = either(either(below(base, 1.17549435e-38), is_infinite(a)), above(abs(b), 1e30));
    vec4 limit = select(equal(above(base, 1.0), above(b, 0.0)), INFINITY, vec4(0));
    vec4 y = select(equal(base, vec4(1)), vec4(1), select(extreme, limit, positive_power(base, b)));
    bvec4 whole = equal(op_floor(b), b), odd = both(whole, notEqual(op_floor(0.5 * b), 0.5 * b));
    y = select(odd, signed_as(a, y), y);
    y = select(either(unordered(a, b), both(both(below(a, 0.0), is_finite(a)), not(whole))), NAN, y);
    // The commonest powers come out exactly.
    y = select(equal(b, vec4(1)), a, select(equal(b, vec4(2)), a * a, y));
    return select(either(is_zero(b), equal(a, vec4(1))), vec4(1), y);
}
ivec4 op_pow(ivec4 a, ivec4 b) {
    // A negative power truncates to 0 unless the base is 1 or -1, where only its parity counts.
    bvec4 negative = lessThan(b, ivec4(0));
    ivec4 y = select(both(negative, notEqual(abs(a), ivec4(1))), ivec4(0), ivec4(1));
    for (b = select(negative, b & 1, b); any(bvec4(b)); b >>= 1) {
        y *= select(bvec4(b & 1), a, ivec4(1));
        a *= a;
    }
    return y;
}

vec4 op_maximum(vec4 a, vec4 b) { return keep_nan(a, keep_nan(b, max(a, b))); }
ivec4 op_maximum(ivec4 a, ivec4 b) { return max(a, b); }

vec4 op_minimum(vec4 a, vec4 b) { return keep_nan(a, keep_nan(b, min(a, b))); }
ivec4 op_minimum(ivec4 a, ivec4 b) { return min(a, b); }

// Compilers turn !(a < b) into a >= b, which is wrong for NaN.
ivec4 if_ordered(vec4 a, vec4 b, bvec4 holds) { return ivec4(both(holds, not(unordered(a, b)))); }

ivec4 op_equal(vec4 a, vec4 b) { return if_ordered(a, b, equal(a, b)); }
ivec4 op_equal(ivec4 a, ivec4 b) { return ivec4(equal(a, b)); }

ivec4 op_not_equal(vec4 a, vec4 b) { return 1 - op_equal(a, b); }
ivec4 op_not_equal(ivec4 a, ivec4 b) { return 1 - op_equal(a, b); }

ivec4 op_less(vec4 a, vec4 b) { return if_ordered(a, b, lessThan(a, b)); }
ivec4 op_less(ivec4 a, ivec4 b) { return ivec4(lessThan(a, b)); }

ivec4 op_less_equal(vec4 a, vec4 b) { return if_ordered(a, b, lessThanEqual(a, b)); }
ivec4 op_less_equal(ivec4 a, ivec4 b) { return ivec4(lessThanEqual(a, b)); }

ivec4 op_greater(vec4 a, vec4 b) { return op_less(b, a); }
ivec4 op_greater(ivec4 a, ivec4 b) { return op_less(b, a); }

ivec4 op_greater_equal(vec4 a, vec4 b) { return op_less_equal(b, a); }
ivec4 op_greater_equal(ivec4 a, ivec4 b) { return op_less_equal(b, a); }

ivec4 op_bitwise_and(ivec4 a, ivec4 b) { return a & b; }
ivec4 op_logical_and(ivec4 a, ivec4 b) { return a & b; }
ivec4 op_logical_or(ivec4 a, ivec4 b) { return a | b; }
ivec4 op_logical_xor(ivec4 a, ivec4 b) { return a ^ b; }

vec4 op_prelu(vec4 x, vec4 alpha) { return select(above(x, 0.0), x, alpha * x); }
vec4 op_elu_grad(vec4 dy, vec4 y) { return select(above(y, 0.0), dy, dy * (y + 1.0)); }

vec4 op_select(ivec4 condition, vec4 t, vec4 e) { return select(bvec4(condition), t, e); }
ivec4 op_select(ivec4 condition, ivec4 t, ivec4 e) { return select(bvec4(condition), t, e); }

vec4 op_add(vec4 a, vec4 b) { return a + b; }
ivec4 op_add(ivec4 a, ivec4 b) { return a + b; }

vec4 op_sub(vec4 a, vec4 b) { return a - b; }
ivec4 op_sub(ivec4 a, ivec4 b) { return a - b; }

vec4 op_multiply(vec4 a, vec4 b) { return a * b; }
ivec4 op_multiply(ivec4 a, ivec4 b) { return a * b; }

vec4 op_squared_difference(vec4 a, vec4 b) { return op_square(a - b); }
ivec4 op_squared_difference(ivec4 a, ivec4 b) { return op_square(a - b); }

vec4 op_pow(vec4 a, vec4 b) {
    vec4 base = abs(a);
    bvec4 extreme = either(either(below(base, SMALLEST_NORMAL), is_infinite(a)), above(abs(b), 1e30));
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
    ivec4 y = select(both(negative, notEqual(op_abs(a), ivec4(1))), ivec4(0), ivec4(1));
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
ivec4 op_bitwise_or(ivec4 a, ivec4 b) { return a | b; }
ivec4 op_bitwise_xor(ivec4 a, ivec4 b) { return a ^ b; }

// GLSL leaves a shift by a count outside 0 to 31 undefined.
ivec4 op_left_shift(ivec4 a, ivec4 b) { return select(in_range(b, 32), a << (b & 31), ivec4(0)); }
ivec4 op_right_shift(ivec4 a, ivec4 b) { return a >> select(in_range(b, 32), b, ivec4(31)); }

ivec4 op_logical_and(ivec4 a, ivec4 b) { return a & b; }
ivec4 op_logical_or(ivec4 a, ivec4 b) { return a | b; }
ivec4 op_logical_xor(ivec4 a, ivec4 b) { return a ^ b; }

vec4 op_prelu(vec4 x, vec4 alpha) { return select(above(x, 0.0), x, alpha * x); }
vec4 op_elu_grad(vec4 dy, vec4 y) { return select(above(y, 0.0), dy, dy * (y + 1.0)); }

vec4 op_select(ivec4 condition, vec4 t, vec4 e) { return select(bvec4(condition), t, e); }
ivec4 op_select(ivec4 condition, ivec4 t, ivec4 e) { return select(bvec4(condition), t, e); }

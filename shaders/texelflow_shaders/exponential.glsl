// exp, log and what is made of them. The built-ins lose relative accuracy near 0 and 1.

// ln 2, in a head short enough to multiply exactly, and the rest.
const float LN2_HEAD = 0.693359375;
const float LN2_TAIL = -2.12194440e-4;

// For x + tail = n ln 2 + r with |r| <= ln(2) / 2: gives n, and returns exp(r) - 1.
vec4 reduced_expm1(vec4 x, vec4 tail, out ivec4 n) {
    x = clamp(x, -110.0, 100.0);
    vec4 whole = roundEven((x + tail) * 1.44269504);
    vec4 r = opaque(x - whole * LN2_HEAD) + opaque(tail - whole * LN2_TAIL);
    n = ivec4(whole);
    return r + r * r * (0.5 + r * (1.0 / 6.0 + r * (1.0 / 24.0 + r * (1.0 / 120.0
        + r * (1.0 / 720.0 + r * (1.0 / 5040.0))))));
}

// exp(x + tail) * 2^shift, for an x that is not NaN.
vec4 scaled_exp(vec4 x, vec4 tail, int shift) {
    ivec4 n;
    vec4 growth = reduced_expm1(x, tail, n);
    return times_two_to(1.0 + growth, n + shift);
}

vec4 op_exp(vec4 x) { return keep_nan(x, scaled_exp(x, vec4(0), 0)); }

vec4 op_expm1(vec4 x) {
    ivec4 n;
    vec4 growth = reduced_expm1(x, vec4(0), n);
    vec4 far = times_two_to(1.0 + growth, n) - 1.0;
    return keep_nan(x, select(is_zero(x), x, select(equal(n, ivec4(0)), growth, far)));
}

// For a positive, normal x = (1 + f) 2^n with 1 + f within sqrt(2) of 1: gives n, and returns f.
vec4 log_argument(vec4 x, out vec4 n) {
    ivec4 exponent = (floatBitsToInt(x) - 0x3f3504f3) >> 23;
    n = vec4(exponent);
    return opaque(intBitsToFloat(floatBitsToInt(x) - (exponent << 23)) - 1.0);
}

// log(1 + f) is 2 atanh(s) for s = f / (2 + f). This is what it has beyond 2 s.
vec4 log_series_tail(vec4 s) {
    vec4 z = s * s;
    return 2.0 * s * z * (1.0 / 3.0 + z * (0.2 + z * (1.0 / 7.0 + z * (1.0 / 9.0 + z / 11.0))));
}

vec4 op_log(vec4 x) {
    vec4 n, f = log_argument(x, n), s = f / (2.0 + f);
    vec4 y = select(is_finite(x), n * 0.693147181 + (2.0 * s + log_series_tail(s)), x);
    y = select(below(x, SMALLEST_NORMAL), op_neg(INFINITY), y);
    return select(below(x, 0.0), NAN, y);
}

vec4 op_log1p(vec4 x) {
    vec4 sum = opaque(1.0 + x), kept = sum - 1.0;
    // The ratio makes up for what rounding the sum lost.
    vec4 ratio = select(both(above(x, -1.0), below(x, 1e8)), opaque(x / kept), vec4(1));
    return select(is_zero(kept), x, op_log(sum) * ratio);
}

// a^b for a positive, normal a and a finite b. The exponent b log(a) reaches 88, where float32
// resolves only 1e-5, so it is carried as a head and a tail.
vec4 positive_power(vec4 a, vec4 b) {
    vec4 n, f = log_argument(a, n), s = f / (2.0 + f);
    vec4 s_head = upper_half(s), f_head = upper_half(f);
    vec4 missed = opaque(opaque(f - 2.0 * s_head) - s_head * f_head) - s_head * opaque(f - f_head);
    vec4 small = n * LN2_TAIL + log_series_tail(s) + 2.0 * missed / (2.0 + f);
    vec4 head = upper_half(n * LN2_HEAD + 2.0 * s_head + small);
    vec4 tail = opaque(opaque(n * LN2_HEAD - head) + 2.0 * s_head) + opaque(small);
    vec4 b_head = upper_half(b), rest = opaque(b - b_head) * head + b * tail;
    return scaled_exp(opaque(b_head * head), clamp(rest, -1.0, 1.0), 0);
}

vec4 op_sinh(vec4 x) {
    vec4 z = x * x, half_exp = scaled_exp(abs(x), vec4(0), -1);
    vec4 near = x + x * z * (1.0 / 6.0 + z * (1.0 / 120.0 + z * (1.0 / 5040.0 + z / 362880.0)));
    return keep_nan(x, select(below(z, 1.0), near, signed_as(x, half_exp - 0.25 / half_exp)));
}

vec4 op_cosh(vec4 x) {
    vec4 half_exp = scaled_exp(abs(x), vec4(0), -1);
    return keep_nan(x, half_exp + 0.25 / half_exp);
}

// Taken from 1 where it is near that, as in op_sigmoid.
vec4 op_tanh(vec4 x) {
    vec4 decay = op_expm1(-2.0 * abs(x)), share = 1.0 / (2.0 + decay);
    vec4 far = 1.0 - (2.0 + 2.0 * decay) * share;
    return signed_as(x, select(below(decay, -0.75), far, abs(decay) * share));
}

// log(1 + excess) or, for an x whose square may overflow, log(2 x).
vec4 log_of_twice(vec4 x, vec4 excess) {
    bvec4 large = above(x, 1e8);
    return op_log1p(select(large, x, excess)) + select(large, vec4(0.693147181), vec4(0));
}

vec4 op_asinh(vec4 x) {
    return signed_as(x, log_of_twice(abs(x), abs(x) + x * x / (1.0 + sqrt(1.0 + x * x))));
}

vec4 op_acosh(vec4 x) {
    vec4 past = opaque(x - 1.0);
    return select(below(x, 1.0), NAN, log_of_twice(x, past + sqrt(past * (x + 1.0))));
}

vec4 op_atanh(vec4 x) {
    vec4 y = signed_as(x, 0.5 * op_log1p(2.0 * abs(x) / (1.0 - abs(x))));
    return select(above(abs(x), 1.0), NAN, y);
}

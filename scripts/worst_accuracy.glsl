// Operations as bad as GLSL 4.30 (4.7.1) and GLSL ES 3.00 (4.5.1) allow. worst_NAME stands in for
// NAME. Errors come on top of the driver's own, and an undefined result is WORST_JUNK.

#define WORST_JUNK 12345

// 1 to err away from zero, -1 towards it. Without a WORST_DIRECTION, a hash of the operand chooses.
ivec4 worst_way(vec4 x) {
    if (WORST_DIRECTION != 0) return ivec4(WORST_DIRECTION);
    uvec4 bits = floatBitsToUint(x);
    return ivec4((bits ^ bits >> 15) * 0x9e3779b1u) >> 31 | 1;
}

bvec4 worst_is_nan(vec4 x) {
    return greaterThan(floatBitsToInt(x) & 0x7fffffff, ivec4(0x7f800000));
}
bvec4 worst_is_at_least(vec4 x, int bits) {
    return lessThanEqual(floatBitsToUint(x) - uint(bits), uvec4(0x7f800000 - bits));
}
vec4 worst_junk_unless(bvec4 defined, vec4 y) { return mix(vec4(WORST_JUNK), y, defined); }
vec4 worst_junk_for_nan(vec4 x, vec4 y) { return mix(y, vec4(WORST_JUNK), worst_is_nan(x)); }

// y, moved by this many units in its last place. Zero, infinity and NaN stay.
vec4 worst_off(vec4 y, ivec4 ulps) {
    uvec4 exponent = floatBitsToUint(y) >> 23 & 0xffu;
    ivec4 moved = clamp((floatBitsToInt(y) & 0x7fffffff) + ulps, 0x800000, 0x7f800000);
    vec4 off = uintBitsToFloat(uvec4(moved) | floatBitsToUint(y) & 0x80000000u);
    return mix(y, off, lessThan(exponent - 1u, uvec4(254)));
}

// A product with a reciprocal that is good to 2.5 ULP, and is 0 past 2^126.
vec4 worst_divide(vec4 a, vec4 b) {
    vec4 reciprocal = worst_off(1.0 / b, 2 * worst_way(a + b));
    return a * mix(reciprocal, vec4(0), greaterThan(abs(b), vec4(8.507059173e37)));
}

// Undefined for a divisor of 0, and the remainder also for negative operands.
ivec4 worst_divide(ivec4 a, ivec4 b) {
    ivec4 undefined = ivec4(equal(b, ivec4(0)));
    return a / (b + undefined) + undefined * WORST_JUNK;
}
uvec4 worst_divide(uvec4 a, uvec4 b) {
    return a / max(b, 1u) + uvec4(equal(b, uvec4(0))) * uint(WORST_JUNK);
}
ivec4 worst_remainder(ivec4 a, ivec4 b) {
    return max(a, 0) % max(b, 1) + ivec4(lessThan(a | b | b - 1, ivec4(0))) * WORST_JUNK;
}
uvec4 worst_remainder(uvec4 a, uvec4 b) {
    return a % max(b, 1u) + uvec4(equal(b, uvec4(0))) * uint(WORST_JUNK);
}

vec4 worst_inversesqrt(vec4 x) {
    return worst_junk_unless(worst_is_at_least(x, 1), worst_off(inversesqrt(x), 2 * worst_way(x)));
}

// It inherits the errors of 1.0 / inversesqrt(x).
vec4 worst_sqrt(vec4 x) {
    vec4 y = worst_junk_unless(worst_is_at_least(x, 0), worst_off(sqrt(x), 4 * worst_way(x)));
    return mix(y, x, equal(floatBitsToUint(x), uvec4(0x80000000u)));
}

vec4 worst_exponential(vec4 x, vec4 y) {
    return worst_junk_for_nan(x, worst_off(y, ivec4(3.0 + 2.0 * min(abs(x), 200.0)) * worst_way(x)));
}
vec4 worst_exp(vec4 x) { return worst_exponential(x, exp(x)); }
vec4 worst_exp2(vec4 x) { return worst_exponential(x, exp2(x)); }

// 3 ULP, but from 0.5 to 2 an absolute 2^-21.
vec4 worst_logarithm(vec4 x, vec4 y) {
    bvec4 near_one = lessThanEqual(abs(x - 1.25), vec4(0.75));
    y = mix(worst_off(y, 3 * worst_way(x)), y + vec4(worst_way(x)) * 4.76837158e-7, near_one);
    return worst_junk_unless(worst_is_at_least(x, 1), y);
}
vec4 worst_log(vec4 x) { return worst_logarithm(x, log(x)); }
vec4 worst_log2(vec4 x) { return worst_logarithm(x, log2(x)); }

vec4 worst_pow(vec4 x, vec4 y) {
    vec4 of_zero = worst_junk_unless(greaterThan(y, vec4(0)), vec4(0));
    return mix(worst_exp2(y * worst_log2(x)), of_zero, equal(x, vec4(0)));
}

// Ties go either way.
vec4 worst_round(vec4 x) {
    vec4 size = abs(x), tied = sign(x) * (size + 0.5 * vec4(worst_way(x)));
    return worst_junk_for_nan(x, mix(roundEven(x), tied, equal(fract(size), vec4(0.5))));
}

// No built-in has to pass NaN on.
vec4 worst_roundEven(vec4 x) { return worst_junk_for_nan(x, roundEven(x)); }
vec4 worst_floor(vec4 x) { return worst_junk_for_nan(x, floor(x)); }
vec4 worst_ceil(vec4 x) { return worst_junk_for_nan(x, ceil(x)); }
vec4 worst_trunc(vec4 x) { return worst_junk_for_nan(x, trunc(x)); }
vec4 worst_sign(vec4 x) { return worst_junk_for_nan(x, sign(x)); }

// Beside NaN, either operand.
vec4 worst_pick(vec4 a, vec4 b, vec4 y) {
    vec4 either = mix(a, b, greaterThan(worst_way(mix(a, b, worst_is_nan(a))), ivec4(0)));
    return mix(mix(y, either, worst_is_nan(a)), either, worst_is_nan(b));
}
vec4 worst_min(vec4 a, vec4 b) { return worst_pick(a, b, min(a, b)); }
vec4 worst_max(vec4 a, vec4 b) { return worst_pick(a, b, max(a, b)); }
vec4 worst_clamp(vec4 x, vec4 low, vec4 high) {
    return worst_junk_unless(lessThanEqual(low, high), worst_min(worst_max(x, low), high));
}

// What a conversion to int, or to uint, is given. Out of range it is undefined.
vec4 worst_for_int(vec4 x) {
    bvec4 lowest = equal(floatBitsToUint(x), uvec4(0xcf000000u));
    return mix(worst_junk_unless(lessThan(floatBitsToInt(abs(x)), ivec4(0x4f000000)), x), x, lowest);
}
vec4 worst_for_uint(vec4 x) {
    return worst_junk_unless(lessThan(floatBitsToUint(x + 0.0), uvec4(0x4f800000u)), x);
}

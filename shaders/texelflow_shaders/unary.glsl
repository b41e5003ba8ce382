// op_NAME is the elementwise kernel NAME. Attributes follow its inputs, and bools are 0 or 1.

vec4 op_identity(vec4 x) { return x; }
ivec4 op_identity(ivec4 x) { return x; }

vec4 op_abs(vec4 x) { return intBitsToFloat(magnitude_bits(x)); }
ivec4 op_abs(ivec4 x) { return (x ^ x >> 31) - (x >> 31); }

vec4 op_neg(vec4 x) { return intBitsToFloat(floatBitsToInt(x) ^ SIGN_BIT); }
ivec4 op_neg(ivec4 x) { return -x; }

vec4 op_sign(vec4 x) { return select(is_nan(x), vec4(0), sign(x)); }
ivec4 op_sign(ivec4 x) { return sign(x); }

vec4 op_square(vec4 x) { return x * x; }
ivec4 op_square(ivec4 x) { return x * x; }

// From 2^23 on every float is whole, and drivers that round through integers would overflow.
vec4 if_fractional(vec4 x, vec4 rounded) {
    return select(lessThan(magnitude_bits(x), ivec4(0x4b000000)), rounded, x);
}
vec4 op_ceil(vec4 x) { return if_fractional(x, ceil(x)); }
vec4 op_floor(vec4 x) { return if_fractional(x, floor(x)); }
vec4 op_round(vec4 x) { return if_fractional(x, roundEven(x)); }

vec4 op_clip_by_value(vec4 x, vec4 low, vec4 high) { return keep_nan(x, clamp(x, low, high)); }
ivec4 op_clip_by_value(ivec4 x, ivec4 low, ivec4 high) { return clamp(x, low, high); }

vec4 op_relu(vec4 x) { return keep_nan(x, max(x, 0.0)); }
ivec4 op_relu(ivec4 x) { return max(x, 0); }

vec4 op_relu6(vec4 x) { return keep_nan(x, clamp(x, 0.0, 6.0)); }
ivec4 op_relu6(ivec4 x) { return clamp(x, 0, 6); }

vec4 op_step(vec4 x, vec4 alpha) { return keep_nan(x, select(above(x, 0.0), vec4(1), alpha)); }
ivec4 op_step(ivec4 x, ivec4 alpha) { return select(greaterThan(x, ivec4(0)), ivec4(1), alpha); }

vec4 op_leaky_relu(vec4 x, vec4 alpha) { return op_prelu(x, alpha); }
vec4 op_elu(vec4 x) { return select(above(x, 0.0), x, op_expm1(x)); }
vec4 op_selu(vec4 x) { return select(above(x, 0.0), 1.05070099 * x, 1.75809934 * op_expm1(x)); }
vec4 op_softplus(vec4 x) { return op_relu(x) + op_log1p(op_exp(op_neg(abs(x)))); }

// Taken from 1 on the right, so that an inexact quotient neither passes 1 nor falls short of it.
vec4 op_sigmoid(vec4 x) {
    vec4 decay = op_exp(op_neg(abs(x))), left = decay / (1.0 + decay);
    return select(below(x, 0.0), left, 1.0 - left);
}

vec4 op_sqrt(vec4 x) { return select(either(below(x, 0.0), is_nan(x)), NAN, sqrt(x)); }
vec4 op_rsqrt(vec4 x) { return 1.0 / opaque(op_sqrt(x)); }

// Chebyshev fits: erf(x) / x in x * x below 1, and log(erfc(x)) in x - 2.5 from 1 to 4.
vec4 op_erf(vec4 x) {
    vec4 z = x * x, t = min(abs(x), 4.0) - 2.5;
    vec4 near = x * (1.12837917 + z * (-0.376126269 + z * (0.112835975 + z * (-0.0268543288
        + z * (0.00518931194 + z * (-0.0008018855 + z * 7.88249712e-05))))));
    vec4 far = -7.80681506 + t * (-5.35268049 + t * (-0.943897404 + t * (-0.0108647754
        + t * (0.00216904683 + t * (-0.00040936629 + t * (7.94616592e-05 - t * 1.72524784e-05))))));
    return keep_nan(x, select(below(z, 1.0), near, signed_as(x, 1.0 - op_exp(far))));
}

ivec4 op_is_nan(vec4 x) { return ivec4(is_nan(x)); }
ivec4 op_is_inf(vec4 x) { return ivec4(is_infinite(x)); }
ivec4 op_is_finite(vec4 x) { return ivec4(is_finite(x)); }
ivec4 op_logical_not(ivec4 x) { return 1 - x; }

// Below 2^-14 the spacing of float16 stays 2^-24. From there on, 13 bits are rounded off.
vec4 op_round_to_half(vec4 x) {
    ivec4 size = magnitude_bits(x);
    vec4 tiny = roundEven(intBitsToFloat(size) * 16777216.0) * 5.9604644775390625e-8;
    vec4 y = intBitsToFloat((size + 0xfff + (size >> 13 & 1)) & ~0x1fff);
    y = select(lessThan(size, ivec4(0x38800000)), tiny, y);
    return keep_nan(x, signed_as(x, select(lessThan(size, ivec4(0x477ff000)), y, INFINITY)));
}

vec4 to_float32(ivec4 x) { return vec4(x); }

ivec4 to_bool(vec4 x) { return ivec4(bvec4(magnitude_bits(x))); }
ivec4 to_bool(ivec4 x) { return ivec4(bvec4(x)); }

// Truncates and saturates, with 0 for NaN, where the built-in conversion is undefined.
ivec4 to_int32(vec4 x) {
    ivec4 whole = ivec4(clamp(x, -2147483648.0, 2147483520.0));
    return select(is_nan(x), ivec4(0), select(above(x, 2147483520.0), ivec4(0x7fffffff), whole));
}
ivec4 to_int32(ivec4 x) { return x; }

// The built-ins drift with the size of the angle, and the inverses are good to only four digits.

// The upper 32 bits of a * b.
uvec4 upper_product(uvec4 a, uvec4 b) {
    uvec4 a_low = a & 0xffffu, a_high = a >> 16, b_low = b & 0xffffu, b_high = b >> 16;
    uvec4 middle = a_low * b_high + ((a_low * b_low) >> 16);
    return a_high * b_high + (middle >> 16) + (((middle & 0xffffu) + a_high * b_low) >> 16);
}

// Word i of the binary fraction of 2 / pi. Word 0 holds the zeros before the point.
uvec4 two_over_pi_word(ivec4 i) {
    return uvec4(equal(i, ivec4(1))) * 0xa2f9836eu | uvec4(equal(i, ivec4(2))) * 0x4e441529u
         | uvec4(equal(i, ivec4(3))) * 0xfc2757d1u | uvec4(equal(i, ivec4(4))) * 0xf534ddc0u
         | uvec4(equal(i, ivec4(5))) * 0xdb629599u | uvec4(equal(i, ivec4(6))) * 0x3c439041u
         | uvec4(equal(i, ivec4(7))) * 0xfe5163abu;
}

uvec4 two_over_pi_bits(ivec4 from) {
    uvec4 shift = uvec4(from & 31), next = two_over_pi_word((from >> 5) + 1);
    return two_over_pi_word(from >> 5) << shift | (next >> 1) >> (31u - shift);
}

// For |x| = quarters * pi / 2 + r with |r| <= pi / 4: gives quarters modulo 4, and returns r.
// The mantissa is multiplied in integers by just the bits of 2 / pi that matter at its exponent,
// so r is right for every finite x.
vec4 reduced_angle(vec4 x, out ivec4 quarters) {
    ivec4 from = (magnitude_bits(x) >> 23) - 120;
    uvec4 mantissa = uvec4(mantissa_of(x));
    uvec4 middle = two_over_pi_bits(from + 32);
    uvec4 carried = upper_product(mantissa, two_over_pi_bits(from + 64));
    uvec4 low = mantissa * middle + carried;
    uvec4 high = mantissa * two_over_pi_bits(from) + upper_product(mantissa, middle)
               + uvec4(lessThan(low, carried)) + (low >> 31);
    uvec4 whole = (high + 0x20000000u) >> 30;
    vec4 rest = vec4(ivec4(high - (whole << 30))) + vec4(ivec4(low)) / 4294967296.0;
    bvec4 small = below(abs(x), 0.75);
    quarters = select(small, ivec4(0), ivec4(whole));
    return select(small, abs(x), rest * (PI / 2147483648.0));
}

// sin(quarters * pi / 2 + r), for |r| <= pi / 4.
vec4 sine_in_quarter(vec4 r, ivec4 quarters) {
    vec4 z = r * r;
    vec4 sine = r - r * z * (1.0 / 6.0 - z * (1.0 / 120.0 - z * (1.0 / 5040.0 - z / 362880.0)));
    vec4 cosine = 1.0 - z * (0.5 - z * (1.0 / 24.0 - z * (1.0 / 720.0 - z / 40320.0)));
    vec4 y = select(bvec4(quarters & 1), cosine, sine);
    return select(bvec4(quarters & 2), op_neg(y), y);
}

vec4 op_sin(vec4 x) {
    ivec4 quarters;
    vec4 r = reduced_angle(x, quarters);
    return select(is_finite(x), signed_as(x, sine_in_quarter(r, quarters)), NAN);
}

vec4 op_cos(vec4 x) {
    ivec4 quarters;
    vec4 r = reduced_angle(x, quarters);
    return select(is_finite(x), sine_in_quarter(r, quarters + 1), NAN);
}

vec4 op_tan(vec4 x) { return op_sin(x) / op_cos(x); }

vec4 op_atan2(vec4 y, vec4 x) {
    vec4 rise = abs(y), run = abs(x), larger = max(rise, run);
    vec4 slope = op_real_div(min(rise, run), larger);
    vec4 t = select(equal(rise, run), vec4(above(larger, 0.0)), slope), z = t * t;
    // A Chebyshev fit of atan(t) / t on [0, 1].
    vec4 angle = t * (0.999999984 + z * (-0.333330668 + z * (0.199924836 + z * (-0.142025705
        + z * (0.106367541 + z * (-0.0749544541 + z * (0.042587607 + z * (-0.0160050302
        + z * 0.00283406423))))))));
    angle = select(greaterThan(rise, run), PI / 2.0 - angle, angle);
    angle = select(has_sign_bit(x), PI - angle, angle);
    return select(unordered(x, y), NAN, signed_as(y, angle));
}

vec4 op_atan(vec4 x) { return op_atan2(x, vec4(1)); }

// sqrt(1 - x^2), without cancellation near 1.
vec4 other_side(vec4 x) { return op_sqrt(opaque(1.0 - x) * opaque(1.0 + x)); }
vec4 op_asin(vec4 x) { return op_atan2(x, other_side(x)); }
vec4 op_acos(vec4 x) { return op_atan2(other_side(x), x); }

// Exact between equal values, and blind to a non-finite b that has no share.
vec4 blend_pixels(vec4 a, vec4 b, float share) {
    vec4 gap = opaque(b - a);
    // Opaque, or a compiler may turn it into a + gap * share, which is NaN for an infinite a.
    vec4 weighted = select(bvec4(share > 0.0), opaque(a * (1.0 - share)) + b * share, a);
    return select(is_finite(gap), a + gap * share, weighted);
}

// `extent` is the (count, height, width) of the images, and `cell` is (y, x).
T pixel_or(T outside, int which, ivec2 cell, int texel) {
    bool inside = in_range(cell.x, extent.y) && in_range(cell.y, extent.z);
    return select(bvec4(inside), image(ivec3(which * extent.y + cell.x, cell.y, texel)), outside);
}

T sample_pixels(ivec3 at) {
    int n = at.x, row = take_digit(n, out_height), which = index_value(ivec3(0, 0, n));
    ivec3 place = ivec3(n, row, at.y);
    vec4 from = vec2(ys_value(min(place, ys_shape - 1)), xs_value(min(place, xs_shape - 1))).xyxy;
    bvec4 close = both(above(from, NEAREST == 1 ? -0.5 : -1.0), lessThan(from, vec4(extent.yzyz)));
    from = select(both(close, is_finite(from)), from, vec4(-2));
    vec2 share = from.xy - floor(from.xy);
    ivec2 cell = ivec2(floor(from.xy));
    T outside = filler(ivec3(0, 0, at.z));
#if NEAREST
    T sampled = pixel_or(outside, which, cell + ivec2(greaterThanEqual(share, vec2(0.5))), at.z);
#else
    T upper = blend_pixels(pixel_or(outside, which, cell, at.z),
                           pixel_or(outside, which, cell + ivec2(0, 1), at.z), share.y);
    T lower = blend_pixels(pixel_or(outside, which, cell + ivec2(1, 0), at.z),
                           pixel_or(outside, which, cell + ivec2(1, 1), at.z), share.y);
    T sampled = blend_pixels(upper, lower, share.x);
#endif
    return select(bvec4(in_range(which, extent.x)), sampled, T(0));
}

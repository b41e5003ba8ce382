// n / d for 0 <= n < d <= 2^25, mended by its remainder, so that a quarter is one on any GPU.
float share_of(int n, int d) {
    float reciprocal = 1.0 / float(d);
    int estimate = int(float(n) * 33554432.0 * reciprocal);
    return (float(estimate) + float((n << 25) - estimate * d) * reciprocal) * (1.0 / 33554432.0);
}

// The input cells before and after output cell i, and the share of the latter.
// `sampling` is (slope, offset, denominator, input length).
ivec2 resize_sources(int i, ivec4 sampling, out float share) {
    int position = i * sampling.x + sampling.y;
    float estimate = (float(i) * float(sampling.x) + float(sampling.y)) / float(sampling.z);
    int lower = corrected_quotient(position, sampling.z, estimate);
    int rest = in_range(lower, sampling.w - 1) ? position - lower * sampling.z : 0;
    share = share_of(rest, sampling.z);
    return clamp(lower, 0, sampling.w - 1) + ivec2(0, rest > 0);
}

T resize(ivec3 at) {
    vec2 share;
    int batch = at.x, y = take_axis(batch, height);
    ivec2 planes = resize_sources(y, vertical, share.y) + batch * vertical.w;
    ivec2 rows = resize_sources(at.y, horizontal, share.x);
    T top = x(ivec3(planes.x, rows.x, at.z));
#if NEAREST
    return top;
#else
    T bottom = x(ivec3(planes.y, rows.x, at.z));
    T top_right = x(ivec3(planes.x, rows.y, at.z)), bottom_right = x(ivec3(planes.y, rows.y, at.z));
    top += (top_right - top) * share.x;
    bottom += (bottom_right - bottom) * share.x;
    return top + (bottom - top) * share.y;
#endif
}

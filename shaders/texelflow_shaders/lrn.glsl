// Each channel's sum with those within `radius` of it, which lie within `reach` texels.
T local_sums(ivec3 at) {
    ivec2 steps = take_part(at, parts);
    T total = T(0);
    for (int i = steps.x; i < steps.y; i++) {
        int texel = at.z - reach + i;
        T values = x(ivec3(at.xy, texel));
        EACH_LANES(k,
            int channel = texel * LANES + k;
            bvec4 close = lessThanEqual(op_abs(columns_of(at.z) - channel), ivec4(radius));
            total += select(both(close, bvec4(in_range(channel, x_shape.z))), T(values[k]), T(0));
        )
    }
    return total;
}

vec4 lrn_scaled(vec4 v, vec4 sums, vec4 bias, vec4 alpha, vec4 beta) {
    return v * op_pow(bias + alpha * sums, op_neg(beta));
}

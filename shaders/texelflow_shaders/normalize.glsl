// For each row of x: its maximum, and the reciprocal of the sum of exp(x - maximum).
T softmax_scales(ivec3 at) {
    int texels = idle ? 0 : (x_shape.z + LANES - 1) >> LANE_BITS;
    vec4 top = op_neg(INFINITY), sum = vec4(0);
    // A NaN that `max` drops comes back in the sum.
    for (int i = 0; i < texels; i++) {
        top = select(live_lanes(i, x_shape.z), max(top, x(ivec3(at.xy, i))), top);
    }
    top = max(top, top.zwxy);
    top = max(top, top.yxwz);
    for (int i = 0; i < texels; i++) {
        sum += select(live_lanes(i, x_shape.z), op_exp(opaque(x(ivec3(at.xy, i)) - top)), vec4(0));
    }
    sum += sum.zwxy;
    return select(equal(columns_of(at.z), ivec4(0)), top, op_reciprocal(sum + sum.yxwz));
}

T softmax(ivec3 at) {
    vec4 both_scales = scales(ivec3(at.xy, 0)), logits = x(at);
    float share = LANES == 4 ? both_scales.y : scales(ivec3(at.xy, 1)).x;
    return op_exp(opaque(logits - both_scales.x)) * share;
}

// COMBINEs x along `direction`. A run of plane axes has `inner` planes to a step, and each of its
// groups lies `skipped` planes further on than in the output.
T reduce(ivec3 at) {
    ivec2 steps = take_part(at, parts);
    int group = at.x;
    take_axis(group, inner);
    at.x += group * skipped;
    T total = T(identity);
    for (int i = steps.x; i < steps.y; i++) {
        T texel = x(at + i * direction);
        if (ACROSS_LANES == 1) texel = select(live_lanes(i, x_shape.z), texel, T(identity));
        total = COMBINE(total, texel);
    }
    if (ACROSS_LANES == 1 && LANES == 4) {
        total = COMBINE(total, total.zwxy);
        total = COMBINE(total, total.yxwz);
    }
    return total;
}

// How many cells of the window at this corner are not padding.
int real_cells(ivec3 corner) {
    ivec3 sides = max(min(corner + window_size, input_size) - max(corner, 0), 0);
    return sides.x * sides.y * sides.z;
}

// A step takes TAPS neighbouring cells.
T pool(ivec3 at) {
    ivec2 steps = take_part(at, parts);
    ivec3 corner = take_corner(at);
    ivec4 bases = ivec4(1, window_size.xy, TAPS == 1 ? window_size.z : 1);
    ivec4 tap = IN_PARTS == 1 ? counter_at(steps.x, bases) : ivec4(0);
    T total = T(identity);
    for (int i = steps.x; i < steps.y; i++) {
        T cells[TAPS];
        EACH_TAPS(t, cells[t] = cell_or(at.x, corner + tap.yzw + ivec3(0, 0, t), at.z, T(identity));)
        EACH_TAPS(t, total = COMBINE(total, cells[t]);)
        tap = counted_on(tap, bases);
    }
#if AVERAGE
    total = op_real_div(total, vec4(max(real_cells(corner), 1)));
#endif
    return total;
}

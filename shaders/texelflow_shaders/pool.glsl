// How many cells of the window at this corner are not padding.
int real_cells(ivec3 corner) {
    ivec3 sides = max(min(corner + window_size, input_size) - max(corner, 0), 0);
    return sides.x * sides.y * sides.z;
}

T pool(ivec3 at) {
    ivec2 steps = take_part(at, parts);
    ivec3 corner = take_corner(at);
    ivec4 bases = ivec4(1, window_size), tap = counter_at(steps.x, bases);
    T total = T(identity);
    for (int i = steps.x; i < steps.y; i++) {
        total = COMBINE(total, cell_or(at.x, corner + tap.yzw, at.z, T(identity)));
        tap = counted_on(tap, bases);
    }
#if AVERAGE
    total = op_real_div(total, vec4(max(real_cells(corner), 1)));
#endif
    return total;
}

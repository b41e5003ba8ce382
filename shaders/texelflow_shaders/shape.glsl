// The same elements in rows of another length, or in another tiling.
T relayout(ivec3 at) {
    int start = (at.x * out_shape.y + at.y) * out_shape.z;
    if (WHOLE_TEXELS == 0) return x_gather_flat(start + columns_of(at.z));
    int row = start + at.z * LANES, column = take_digit(row, x_shape.z);
    return x_row(row, column >> LANE_BITS);
}

// A slice or a pad that moves every element by the same (planes, rows, columns).
T shift(ivec3 at) {
    ivec3 from = ivec3(at.xy, at.z * LANES) + start;
    bvec4 inside = bvec4(in_range(from.x, x_shape.x) && in_range(from.y, x_shape.y));
    inside = both(inside, in_range(from.z + columns_of(0), x_shape.z));
    return select(inside, x_from(from, SHIFTED == 1), T(fill));
}

// What an index outside its axis stands for.
ivec4 outside(ivec4 i, int length) { return i; }
ivec4 wrapped(ivec4 i, int length) { return take_digit(i, length); }
ivec4 reflected(ivec4 i, int length) { return min(op_abs(i), 2 * length - 2 - i); }
ivec4 mirrored(ivec4 i, int length) { return min(max(i, -1 - i), 2 * length - 1 - i); }

// Slices, flips, pads, tiles and transposes. Each output axis walks one axis of x: `axes` holds
// (output length, start, step, length in x) and `units` the way in x that it points, last axis first.
T remap(ivec3 at) {
    ivec3 from = ivec3(0);
    bool inside = true;
    EACH_OUTER_AXES(a,
        ivec4 axis = axes[a + 1];
        int position = a == 0 ? at.y : take_axis(at.x, axis.x);
        int i = BOUNDARY(ivec4(axis.y + position * axis.z), axis.w).x;
        inside = inside && in_range(i, axis.w);
        from += i * units[a + 1];
    )
    ivec4 lanes = BOUNDARY(axes[0].y + columns_of(at.z) * axes[0].z, axes[0].w);
    ivec3 unit = units[0];
    T texel = SCATTERED == 1
        ? x_gather(from.x + lanes * unit.x, from.y + lanes * unit.y, from.z + lanes * unit.z)
        : x_from(ivec3(from.xy, lanes.x), SHIFTED == 1);
    return select(both(bvec4(inside), in_range(lanes, axes[0].w)), texel, T(fill));
}

// Each pixel of x holds a square of the output's pixels, `side` of them across, row by row.
T depth_to_space(ivec3 at) {
    int down = take_axis(at.x, side), across = take_axis(at.y, side);
    int column = (down * side + across) * out_shape.z + at.z * LANES;
    return x_from(ivec3(at.xy, column), SHIFTED == 1);
}

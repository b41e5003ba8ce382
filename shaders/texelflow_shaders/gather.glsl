// x is (batch, outer, count, inner), and the output (batch, outer, picks, inner). With WHOLE_ROWS
// the last axis is left alone, and `inner` counts rows instead of elements.
T gather(ivec3 at) {
    int row = at.x * out_shape.y + at.y;
    ivec4 group = WHOLE_ROWS == 1 ? ivec4(row) : row * out_shape.z + columns_of(at.z);
    ivec4 within = take_digit(group, inner), pick = take_digit(group, picks);
    ivec4 index = indices_gather_flat(quotient(group, outer) * picks + pick);
    ivec4 from = (group * count + index) * inner + within;
    if (WHOLE_ROWS == 1) return select(bvec4(in_range(index.x, count)), x_row(from.x, at.z), T(0));
    return select(in_range(index, count), x_gather_flat(from), T(0));
}

// The row-major position of DEPTH coordinates within `lengths`, or -1 where one is out of range.
int flat_position(ivec3 at) {
    int first = ((at.x * out_shape.y + at.y) * out_shape.z + at.z) * DEPTH, position = 0;
    bool inside = true;
    EACH_DEPTH(d,
        int index = indices_flat(first + d);
        inside = inside && in_range(index, lengths[d]);
        position = position * lengths[d] + index;
    )
    return inside ? position : -1;
}
